{{- if include "netcost.selfSigned" . }}
{{- $exporter := list . "exporter" }}
{{- $pair := dict }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "netcost.name" $exporter)).data | default dict }}
{{- if and (get $stored "tls.crt") (get $stored "tls.key") }}
{{- $pair = pick $stored "tls.crt" "tls.key" }}
{{- /* While clients trust an earlier one, the exporter puts that back. */}}
{{- else if not (lookup "v1" "ConfigMap" .Release.Namespace (include "netcost.name" (list . "exporter-ca"))).data }}
{{- $new := genSelfSignedCertWithKey "netcost" nil (list (include "netcost.exporterHost" .)) 36500 (genPrivateKey "ecdsa") }}
{{- $pair = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
{{- end -}}
# The exporter's self-signed certificate. Where Helm sees no cluster, as under Argo CD, every
# rendering must be the same, so the exporter fills it in, and its clients' pods wait for that.
apiVersion: v1
kind: Secret
metadata:
  {{- include "netcost.metadata" $exporter | nindent 2 }}
{{- with $pair }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range include "netcost.clientNamespaces" . | fromYamlArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ quote . }}
  {{- include "netcost.clusterMetadata" (list $ "exporter-ca") | nindent 2 }}
{{- with $pair }}
data:
  ca.crt: {{ get . "tls.crt" | b64dec | quote }}
{{- end }}
{{- end }}
{{- end }}
