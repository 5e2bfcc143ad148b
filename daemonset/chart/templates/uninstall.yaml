{{/* Hooks that remove what netcost has made itself. They run once its rights are gone. */}}

{{- define "netcost.afterUninstall" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.scheduler.enabled }}
---
# Helm deletes kube-scheduler's Lease to make way for this one, and then this one.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "netcost.metadata" (list . "scheduler") | nindent 2 }}
  {{- include "netcost.afterUninstall" 0 | nindent 2 }}
{{- end }}

{{- $policies := .Values.scheduler.policies | default dict }}
{{- $policyLabels := and .Values.scheduler.enabled $policies.telemetry $policies.nodeLabels }}
{{- if or .Values.exporter.topologyLabels $policyLabels }}
{{- $unlabel := list . "unlabel" }}
{{- $name := include "netcost.name" $unlabel }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "netcost.metadata" $unlabel | nindent 2 }}
  {{- include "netcost.afterUninstall" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "netcost.clusterMetadata" $unlabel | nindent 2 }}
  {{- include "netcost.afterUninstall" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "netcost.clusterMetadata" $unlabel | nindent 2 }}
  {{- include "netcost.afterUninstall" 0 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- include "netcost.subjects" $unlabel | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "netcost.metadata" $unlabel | nindent 2 }}
  {{- include "netcost.afterUninstall" 0 | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "netcost.selector" $unlabel | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "netcost.egressToApiServer" . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "netcost.metadata" $unlabel | nindent 2 }}
  {{- include "netcost.afterUninstall" 1 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    {{- /* It runs where and as the exporter did, but under its own name and account. */}}
    {{- $as := list (dict "Release" .Release "Chart" .Chart "Values" (dict "image" .Values.image "unlabel" .Values.exporter)) "unlabel" }}
    metadata:
      {{- include "netcost.podMetadata" $as | nindent 6 }}
    spec:
      {{- include "netcost.podSpec" $as | nindent 6 }}
      restartPolicy: Never
      securityContext:
        {{- include "netcost.podSecurity" . | nindent 8 }}
      containers:
        - {{ include "netcost.container" $as | indent 10 | trim }}
          args:
            - unlabel
            {{- if .Values.exporter.topologyLabels }}
            - --topology
            {{- end }}
            {{- if $policyLabels }}
            - --policies
            {{- end }}
{{- end }}
