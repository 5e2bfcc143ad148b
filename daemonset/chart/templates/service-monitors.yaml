{{- if .Values.serviceMonitor.enabled }}
{{- $token := .Values.exporter.readTokenSecret | default (and (.Values.traffic).enabled (include "netcost.name" (list . "reader"))) }}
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
  {{- if and (eq . "exporter") $token }}
  annotations:
    # After the exporter has started, and has written the token and the certificate.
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
      {{- /* A scrape with no token reads only what anyone may. */}}
      {{- with and (or $token (include "netcost.tlsSecret" $)) (include "netcost.trusted" $ | fromYaml) }}
      scheme: https
      tlsConfig:
        serverName: {{ include "netcost.exporterHost" $ | quote }}
        ca:
          {{ .kind }}: {name: {{ quote .name }}, key: ca.crt}
      {{- end }}
      {{- with $token }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
