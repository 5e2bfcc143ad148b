{{/* How the exporter is reached. These helpers take the root context. */}}

{{- define "netcost.tlsSecret" -}}
{{ (.Values.exporter.tls).secretName | default "" }}
{{- end }}

{{- define "netcost.exporterScheme" -}}
{{ if include "netcost.tlsSecret" . }}https{{ else }}http{{ end }}
{{- end }}

{{- define "netcost.exporterHost" -}}
{{ include "netcost.name" (list . "exporter") }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "netcost.clientArguments" -}}
- --exporter={{ include "netcost.exporterScheme" . }}://{{ include "netcost.exporterHost" . }}:2020
- --token-file=/var/run/secrets/netcost/token
{{- if include "netcost.tlsSecret" . }}
- --ca-file=/var/run/secrets/netcost/ca.crt
{{- end }}
{{- end }}

{{/* For a projected volume: the authority that signed the exporter's certificate, and no key. */}}
{{- define "netcost.authority" -}}
{{- with .Values.exporter.tls -}}
- {{ .caConfigMap | empty | ternary "secret" "configMap" }}:
    name: {{ .caConfigMap | default .secretName | quote }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

{{/* A token that the exporter accepts and the API server does not. */}}
{{- define "netcost.tokenVolume" -}}
- name: token
  projected:
    sources:
      - serviceAccountToken: {audience: netcost, expirationSeconds: 3600, path: token}
      {{- if include "netcost.tlsSecret" . }}
      {{- include "netcost.authority" . | nindent 6 }}
      {{- end }}
{{- end }}

{{/* However it is set, it goes on the command line, where the exporter looks for it. */}}
{{- define "netcost.interface" -}}
{{ .Values.probe.interface | default (.Values.probe.settings).interface | default "" }}
{{- end }}
