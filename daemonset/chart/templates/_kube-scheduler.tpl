{{/* The same as `netcost scheduler-config` prints; a test holds the two together. */}}
{{- define "netcost.kubeSchedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 500
  burst: 1000
leaderElection:
  leaderElect: true
  retryPeriod: 1s
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "netcost.name" (list . "scheduler") }}
percentageOfNodesToScore: 100
profiles:
  {{- range include "netcost.schedulerNames" . | splitList " " }}
  - schedulerName: {{ quote . }}
    pluginConfig:
      - {name: NodeResourcesFit, args: {ignoredResources: [telemetry/scheduling]}}
  {{- end }}
extenders:
  - urlPrefix: http://127.0.0.1:2023
    nodeCacheCapable: true
    ignorable: false
    filterVerb: {{ if .Values.scheduler.shortlist }}shortlist{{ else }}filter{{ end }}
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 1
    httpTimeout: 5s
  - urlPrefix: http://127.0.0.1:2023
    nodeCacheCapable: true
    ignorable: false
    bindVerb: bind
    httpTimeout: 10m
{{- end }}

{{/* What kube-scheduler 1.34 needs besides the extender's rights and system:volume-scheduler. */}}
{{- define "netcost.kubeSchedulerRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [get, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [list, watch]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, update]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
{{- end }}

{{- define "netcost.kubeSchedulerImage" -}}
{{- $clusterVersion := regexFind "v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version }}
{{- with .Values.scheduler.kubeScheduler -}}
{{- $tag := regexReplaceAll "^([0-9]+\\.[0-9]+\\.[0-9]+)$" (.tag | default "") "v${1}" -}}
{{ .repository }}:{{ $tag | default $clusterVersion | required "set scheduler.kubeScheduler.tag: the cluster's version has no patch number" }}
{{- end }}
{{- end }}
