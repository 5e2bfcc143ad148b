{{- if .Values.serviceMonitor.enabled }}
{{- range .Values.scheduler.enabled | ternary (list "exporter" "scheduler") (list "exporter") }}
{{- $component := list $ . }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  name: {{ include "netcost.name" $component }}
  labels:
    {{- include "netcost.labels" $component | fromYaml | merge (dict) ($.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
  {{- if and (eq . "exporter") ($.Values.traffic).enabled }}
  annotations:
    # After the exporter has started, and has written the token.
    argocd.argoproj.io/sync-wave: "1"
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "netcost.selector" $component | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $.Values.serviceMonitor.interval }}
      # `node` names the node that was measured, not the one that the exporter runs on.
      honorLabels: true
      {{- if eq . "exporter" }}
      {{- if include "netcost.tlsSecret" $ }}
      {{- $tls := $.Values.exporter.tls }}
      scheme: https
      tlsConfig:
        serverName: {{ include "netcost.exporterHost" $ | quote }}
        ca:
          {{ $tls.caConfigMap | empty | ternary "secret" "configMap" }}:
            name: {{ $tls.caConfigMap | default $tls.secretName | quote }}
            key: ca.crt
      {{- end }}
      {{- $reader := and ($.Values.traffic).enabled (include "netcost.name" (list $ "reader")) }}
      {{- with $.Values.exporter.readTokenSecret | default $reader }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
