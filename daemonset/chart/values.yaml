image:
  # Where `make images` pushed netcost and netcost-probe, such as registry.example.com/team.
  registry: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Bandwidth tests. An empty value keeps the default that `netcost exporter --help` shows.
bandwidth:
  enabled: true
  # Test only the nodes that match this label selector, such as "pool!=edge".
  selector: ""
  # How often a pair is tested, such as 1h.
  interval: ""
  # The highest rate that a test sends at, such as 1Gbit/s.
  cap: ""
  # Bytes a day, such as 8GiB, 8Gi or 0.
  nodeBudget: ""
  nodeCrossSiteBudget: ""
  clusterCrossSiteBudget: ""

probe:
  # Measure the nodes' network, not the pods'. Needs the `privileged` Pod Security level.
  hostNetwork: false
  # Measure through this interface, not through the pod's own addresses.
  interface: ""
  # Required with it: its networks, such as [10.20.0.0/16]. A probe may name no other address.
  networks: []
  # UDP and TCP, for round-trip times.
  port: 2021
  # TCP, for iperf3.
  bandwidthPort: 2022
  # TCP, for the kubelet's liveness check. By default 2025, or the next that is not named above.
  healthPort: null
  nvml:
    # Read NVIDIA GPUs without taking one from workloads. Every node that runs a probe needs the
    # runtime class.
    enabled: false
    runtimeClassName: nvidia
  # NVIDIA's installs of dcgm-exporter are found without this. For another, such as one on the
  # node's network: http://$(HOST_IP):9400/metrics. With IPv6, write [$(HOST_IP)].
  dcgmUrl: ""
  # Any other option of `netcost probe`, spelled like its flag without the dashes in front.
  settings: {}
  # No CPU limit: a throttled probe would measure its throttle.
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 192Mi}
  tolerations:
    - operator: Exists
  nodeSelector: {}
  # Fargate and other virtual nodes are always left out.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

# Count who talks to whom. The collectors run where the probes do, with the probe's labels and
# annotations, on the host's network and with NET_ADMIN.
traffic:
  enabled: false
  # Where they run. It needs the `privileged` Pod Security level. Default: the release's namespace.
  namespace: ""
  # TCP, on the node's loopback, for the kubelet's liveness check. By default 2028.
  healthPort: null
  # Default: the probe's.
  resources: {}

exporter:
  tls:
    # Without secretName, serve https beside http with a certificate that netcost signs itself.
    # Turn it off only if the network encrypts, since tokens then cross it as they are.
    selfSigned: true
    # Serve only https, with this Secret's tls.crt and tls.key, for RELEASE-exporter.NAMESPACE.svc.
    secretName: ""
    # A ConfigMap whose ca.crt the clients trust. Default: the Secret's ca.crt, but then every
    # node's kubelet may read that Secret, key included.
    caConfigMap: ""
  # A Secret with the key `token`. Reading then needs that token, or the operator's.
  readTokenSecret: ""
  # Keep the measured racks and zones as node labels. This lets the exporter patch Nodes.
  topologyLabels: false
  # How many others each node measures; by default 16.
  peers: null
  # The most series that /metrics serves; by default 50000.
  seriesBudget: null
  # Any other option of `netcost exporter`.
  settings: {}
  # The requests suit a small cluster. Request 250m and 256Mi for 500 nodes, 1 and 1Gi for 5,000.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1536Mi}
  tolerations: []
  nodeSelector: {}
  affinity: {}
  # Default: the chart's own class, which no workload can preempt and which preempts none.
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

scheduler:
  enabled: true
  # What pods give as their schedulerName.
  name: netcost-scheduler
  # Also answer to setpodnet-scheduler and setpod-scheduler. Turn this off while the original
  # is installed.
  setpodnetNames: true
  # Of over 100 nodes that fit a pod, kube-scheduler scores only the best by netcost's scores.
  shortlist: true
  # One acts; the others stand by. More than one get a PodDisruptionBudget.
  replicas: 2
  # `helm uninstall` stops while workloads name this scheduler, and lists them.
  uninstallCheck: true
  # Evict pods for an application of higher priority, or for one that reclaims its quota.
  # Lets the scheduler create placeholder pods in this namespace, which hold the room.
  preemption: true
  # Follow ElasticQuota objects.
  quotas: true
  # For the annotation netcost.io/pools, such as
  # [{name: cloud, nodeSelector: {pool: cloud}, elastic: true}]. An elastic one lets the scheduler
  # create placeholder pods in this namespace.
  pools: []
  # What an application does first if it could do either: `burst` (the default) or `preempt`.
  whenFull: ""
  # Default: registry.k8s.io/pause.
  placeholderImage: ""
  # For a running application that would gain by moving: `none`, `report`, or `evict` those of its
  # pods that have the annotation netcost.io/move. Only `evict` grants the rights for that.
  moving: evict
  # Each also grants the scheduler the rights that it needs.
  policies:
    # Follow TASPolicy objects, and write their status.
    telemetry: true
    # Read metrics that policies or plugins name from the custom metrics API.
    customMetrics: true
    # Carry out `deschedule` and `labeling`. Whoever may write a TASPolicy can then label Nodes.
    nodeLabels: false
    # Follow NodeResourceTopology objects.
    numa: true
  # Any other option of `netcost scheduler`.
  settings: {}
  resources:
    # The request suits a few hundred nodes, and the limit 5,000 with 100,000 pods.
    requests: {cpu: 100m, memory: 320Mi}
    limits: {memory: 1536Mi}
  kubeScheduler:
    repository: registry.k8s.io/kube-scheduler
    # Default: the cluster's version, without a suffix such as -eks or +k3s. Another must be of the
    # same minor version, or the one before.
    tag: ""
    # Use a role of just what kube-scheduler needs up to 1.36, in place of system:kube-scheduler. A
    # later version may need more, and then schedules nothing.
    narrowRole: false
    resources:
      requests: {cpu: 100m, memory: 128Mi}
  tolerations: []
  nodeSelector: {}
  affinity: {}
  # Default: as for the exporter.
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  # What your Prometheus selects by, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 30s

# Alert and recording rules, for the Prometheus Operator.
prometheusRule:
  enabled: false
  # What your Prometheus selects by, as for serviceMonitor.
  labels: {}

# Grafana dashboards, as ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # Where the sidecar looks. Default: the release's namespace.
  namespace: ""
  # Added to grafana_dashboard: "1", or to give it another value.
  labels: {}
  # Such as {grafana_folder: Network}.
  annotations: {}

# All that netcost needs in a namespace that denies by default.
networkPolicy:
  enabled: true
  # Who may read the API and the metrics, as NetworkPolicy peers. Empty: anyone.
  # With probe.hostNetwork or traffic.enabled, include an ipBlock for the nodes.
  readers: []
  # Where the API server really listens: `kubectl get endpointslice kubernetes`.
  apiServerPorts: [443, 6443, 8443, 16443]
