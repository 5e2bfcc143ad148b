{{- if (.Values.traffic).enabled }}
{{- $reader := list . "reader" -}}
# It has no permissions. Its tokens let the exporter's callers read who talks to whom.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "netcost.metadata" $reader | nindent 2 }}
automountServiceAccountToken: false
---
# For Prometheus, whose Operator skips a ServiceMonitor that comes before its token. Where Helm sees
# no cluster, as under Argo CD, every rendering must be the same, so the exporter fills it in.
apiVersion: v1
kind: Secret
metadata:
  {{- include "netcost.metadata" $reader | nindent 2 }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "netcost.name" $reader)).data }}
data:
  token: {{ ($stored).token | default (randAlphaNum 64 | b64enc) | quote }}
{{- end }}
{{- end }}
