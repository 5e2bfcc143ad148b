{{- $exporter := list . "exporter" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "netcost.metadata" $exporter | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "netcost.clusterMetadata" $exporter | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  {{- if (.Values.traffic).enabled }}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.exporter.topologyLabels }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "netcost.clusterMetadata" $exporter | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "netcost.name" $exporter }}
subjects:
  {{- include "netcost.subjects" $exporter | nindent 2 }}
{{- $selfSigned := include "netcost.selfSigned" . }}
{{- $secrets := compact (list (and $selfSigned (include "netcost.name" $exporter)) (and (.Values.traffic).enabled (include "netcost.name" (list . "reader")))) }}
{{- $namespaces := and $selfSigned (include "netcost.clientNamespaces" . | fromYamlArray) }}
{{- range $namespaces | default (and $secrets (list .Release.Namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ quote . }}
  {{- include "netcost.clusterMetadata" $exporter | nindent 2 }}
rules:
  {{- if eq . $.Release.Namespace }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $secrets }}
    verbs: [get, patch]
  {{- end }}
  {{- if $selfSigned }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "netcost.name" (list $ "exporter-ca") }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ quote . }}
  {{- include "netcost.clusterMetadata" $exporter | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "netcost.name" $exporter }}
subjects:
  {{- include "netcost.subjects" $exporter | nindent 2 }}
{{- end }}
---
# It has no permissions. Whoever may create its tokens may ask the exporter to measure again.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "netcost.metadata" (list . "operator") | nindent 2 }}
automountServiceAccountToken: false
