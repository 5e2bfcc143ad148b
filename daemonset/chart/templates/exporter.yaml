{{- $exporter := list . "exporter" }}
{{- $tls := include "netcost.tlsSecret" . }}
{{- $selfSigned := include "netcost.selfSigned" . }}
{{- $readToken := .Values.exporter.readTokenSecret }}
{{- $traffic := (.Values.traffic).enabled }}
{{- $secrets := "/var/run/secrets/netcost" }}
{{- if and (.Values.exporter.tls).caConfigMap (not $tls) }}
{{- fail "exporter.tls.caConfigMap needs exporter.tls.secretName" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "netcost.metadata" $exporter | nindent 2 }}
data:
  settings.yaml: |
    {{- .Values.exporter.settings | default dict | toYaml | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "netcost.metadata" $exporter | nindent 2 }}
  {{- if $tls }}
  # For `netcost fleet`, which asks through the API server's proxy.
  annotations: {netcost.io/scheme: https}
  {{- end }}
spec:
  selector:
    {{- include "netcost.selector" $exporter | nindent 4 }}
  ports:
    - {name: http, port: 2020, targetPort: http}
  ipFamilyPolicy: PreferDualStack
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "netcost.metadata" $exporter | nindent 2 }}
spec:
  # Two exporters would each hear from some of the probes, and hand out clashing tests.
  replicas: 1
  # The new one hears from no probe until it takes over. Recreate would wait for ever for a pod
  # on a lost node.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "netcost.selector" $exporter | nindent 6 }}
  template:
    metadata:
      {{- include "netcost.podMetadata" $exporter | nindent 6 }}
    spec:
      {{- include "netcost.podSpec" $exporter | nindent 6 }}
      terminationGracePeriodSeconds: 10
      securityContext:
        {{- include "netcost.podSecurity" . | nindent 8 }}
      containers:
        - {{ include "netcost.container" $exporter | indent 10 | trim }}
          args:
            - exporter
            - --config=/etc/netcost/settings.yaml
            - --listen=:2020
            {{- if $tls }}
            - --tls-cert-file={{ $secrets }}/tls.crt
            - --tls-key-file={{ $secrets }}/tls.key
            {{- else if $selfSigned }}
            - --tls-secret={{ .Release.Namespace }}/{{ include "netcost.name" $exporter }}
            {{- end }}
            {{- if $readToken }}
            - --read-token-file={{ $secrets }}/read-token
            {{- end }}
            - --kubernetes
            - --probe-account={{ .Release.Namespace }}/{{ include "netcost.name" (list . "probe") }}
            {{- if $traffic }}
            - --traffic-account={{ include "netcost.namespace" (list . "traffic") }}/{{ include "netcost.name" (list . "traffic") }}
            - --reader-account={{ .Release.Namespace }}/{{ include "netcost.name" (list . "reader") }}
            - --reader-account={{ .Release.Namespace }}/{{ include "netcost.name" $exporter }}
            - --reader-secret={{ .Release.Namespace }}/{{ include "netcost.name" (list . "reader") }}
            {{- end }}
            {{- range .Values.probe.networks }}
            - {{ print "--probe-network=" . | quote }}
            {{- end }}
            - --remeasure-account={{ .Release.Namespace }}/{{ include "netcost.name" (list . "operator") }}
            {{- if .Values.scheduler.enabled }}
            - --remeasure-account={{ .Release.Namespace }}/{{ include "netcost.name" (list . "scheduler") }}
            {{- end }}
            {{- range include "netcost.schedulerNames" . | splitList " " }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- if .Values.exporter.topologyLabels }}
            - --topology-labels
            {{- end }}
            {{- with .Values.exporter.peers }}
            - --peers={{ int64 . }}
            {{- end }}
            {{- with .Values.exporter.seriesBudget }}
            - --series-budget={{ int64 . }}
            {{- end }}
            {{- if not .Values.bandwidth.enabled }}
            - --no-bandwidth
            {{- end }}
            {{- $flags := dict
                  "selector" "bandwidth-selector"
                  "interval" "bandwidth-interval"
                  "cap" "bandwidth-cap"
                  "nodeBudget" "node-budget"
                  "nodeCrossSiteBudget" "node-cross-site-budget"
                  "clusterCrossSiteBudget" "cluster-cross-site-budget" }}
            {{- range $key, $flag := $flags }}
            {{- with get $.Values.bandwidth $key | include "netcost.text" }}
            - {{ printf "--%s=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
          env:
            - {name: TMPDIR, value: /dev/shm}
            {{- if $tls }}
            # For commands that are run here with `kubectl exec`.
            - {name: NETCOST_URL, value: "https://127.0.0.1:2020"}
            - {name: NETCOST_CA_FILE, value: {{ $secrets }}/ca.crt}
            - {name: NETCOST_TLS_SERVER_NAME, value: {{ include "netcost.exporterHost" . | quote }}}
            {{- end }}
            {{- if or $readToken $traffic }}
            - {name: NETCOST_TOKEN_FILE, value: {{ $secrets }}/read-token}
            {{- end }}
          ports:
            - {name: http, containerPort: 2020}
          {{- $scheme := $tls | empty | ternary "HTTP" "HTTPS" }}
          # It is ready once it listens. /readyz waits for the probes, so the Service would have to
          # publish unready pods, and would then go on sending to one on a lost node.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme -}} }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme -}} }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- include "netcost.volumeMounts" . | nindent 12 }}
            {{- if or $tls $readToken $traffic }}
            - {name: secrets, mountPath: {{ $secrets }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "netcost.volumes" $exporter | nindent 8 }}
        {{- if or $tls $readToken $traffic }}
        - name: secrets
          projected:
            sources:
              {{- if $tls }}
              - secret:
                  name: {{ quote $tls }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- include "netcost.authority" . | nindent 14 }}
              {{- end }}
              {{- with $readToken }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: token, path: read-token}]
              {{- end }}
              {{- if and $traffic (not $readToken) }}
              - serviceAccountToken: {audience: netcost, expirationSeconds: 3600, path: read-token}
              {{- end }}
        {{- end }}
