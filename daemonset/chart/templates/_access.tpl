{{/* How the exporter is reached. These helpers take the root context. */}}

{{- define "netcost.tlsSecret" -}}
{{ (.Values.exporter.tls).secretName | default "" }}
{{- end }}

{{/* Not empty if the exporter signs its own certificate, as it does under --reuse-values too. */}}
{{- define "netcost.selfSigned" -}}
{{ if not (or (include "netcost.tlsSecret" .) (eq (toString (.Values.exporter.tls).selfSigned) "false")) }}yes{{ end }}
{{- end }}

{{/* As YAML, the kind and name of the object whose ca.crt the clients trust. Empty without TLS. */}}
{{- define "netcost.trusted" -}}
{{- if include "netcost.selfSigned" . -}}
{kind: configMap, name: {{ include "netcost.name" (list . "exporter-ca") }}}
{{- else if include "netcost.tlsSecret" . }}
{{- with .Values.exporter.tls -}}
{kind: {{ .caConfigMap | empty | ternary "secret" "configMap" }}, name: {{ .caConfigMap | default .secretName | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{/* As a YAML list. A pod can mount a ConfigMap only from its own namespace. */}}
{{- define "netcost.clientNamespaces" -}}
{{ list .Release.Namespace (and (.Values.traffic).enabled .Values.traffic.namespace) | compact | uniq | toYaml }}
{{- end }}

{{- define "netcost.exporterHost" -}}
{{ include "netcost.name" (list . "exporter") }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "netcost.clientArguments" -}}
- --exporter=http{{ if include "netcost.trusted" . }}s{{ end }}://{{ include "netcost.exporterHost" . }}:2020
- --token-file=/var/run/secrets/netcost/token
{{- if include "netcost.trusted" . }}
- --ca-file=/var/run/secrets/netcost/ca.crt
{{- end }}
{{- end }}

{{/* For a projected volume: the authority that signed the exporter's certificate, and no key. */}}
{{- define "netcost.authority" -}}
{{- with include "netcost.trusted" . | fromYaml -}}
- {{ .kind }}:
    name: {{ quote .name }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

{{/* A token that the exporter accepts and the API server does not. */}}
{{- define "netcost.tokenVolume" -}}
- name: token
  projected:
    sources:
      - serviceAccountToken: {audience: netcost, expirationSeconds: 3600, path: token}
      {{- with include "netcost.authority" . }}
      {{- nindent 6 . }}
      {{- end }}
{{- end }}

{{/* However it is set, it goes on the command line, where the exporter looks for it. */}}
{{- define "netcost.interface" -}}
{{ .Values.probe.interface | default (.Values.probe.settings).interface | default "" }}
{{- end }}
