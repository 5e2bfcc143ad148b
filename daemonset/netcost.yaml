# Rendered from daemonset/chart by `make manifest`; do not edit.
# Before applying it, set the images' registry, and kube-scheduler's tag to the cluster's version.
apiVersion: v1
kind: Namespace
metadata:
  name: netcost
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: netcost/templates/priority-class.yaml
# Keeps workloads from preempting the exporter and the scheduler. It is not system-cluster-critical,
# which GKE admits only under a ResourceQuota, and with which installing netcost could evict pods.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: netcost-critical
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: critical
    app.kubernetes.io/version: "0.1.0"
description: For netcost's exporter and scheduler.
value: 1000000000
preemptionPolicy: Never

---
# Source: netcost/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: exporter
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 2020
  egress:
    - ports:
        - port: 443
        - port: 6443
        - port: 8443
        - port: 16443
---
# Source: netcost/templates/network-policies.yaml
# Probes name no ports for each other, which is a policy's only way to let ICMP through.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "netcost"
  name: netcost-probe
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: probe
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: probe
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: netcost
              app.kubernetes.io/instance: "netcost"
              app.kubernetes.io/component: probe
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: netcost
              app.kubernetes.io/instance: "netcost"
              app.kubernetes.io/component: probe
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: netcost
              app.kubernetes.io/instance: "netcost"
              app.kubernetes.io/component: exporter
      ports:
        - port: 2020
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # A policy sees the port behind a Service, which for OpenShift's DNS is another.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-dns}
      ports:
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # dcgm-exporter, as the GPU Operator and its own chart label it.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app: nvidia-dcgm-exporter}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dcgm-exporter}
---
# Source: netcost/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 2024
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: netcost
              app.kubernetes.io/instance: "netcost"
              app.kubernetes.io/component: exporter
      ports:
        - port: 2020
    - ports:
        - port: 443
        - port: 6443
        - port: 8443
        - port: 16443
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # A policy sees the port behind a Service, which for OpenShift's DNS is another.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-dns}
      ports:
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}

---
# Source: netcost/templates/scheduler.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A replica with no other node to go to turns unready, so the last node can be drained too.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: scheduler
---
# Source: netcost/templates/exporter-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
---
# Source: netcost/templates/exporter-rbac.yaml
# It has no permissions. Whoever may create its tokens may ask the exporter to measure again.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "netcost"
  name: netcost-operator
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false

---
# Source: netcost/templates/probe.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "netcost"
  name: netcost-probe
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: probe
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
---
# Source: netcost/templates/certificate.yaml
# The exporter's self-signed certificate. Where Helm sees no cluster, as under Argo CD, every
# rendering must be the same, so the exporter fills it in, and its clients' pods wait for that.
apiVersion: v1
kind: Secret
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
---
# Source: netcost/templates/scheduler.yaml
# The extender puts the key that it signs plans with here, so that no manifest holds one.
apiVersion: v1
kind: Secret
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
---
# Source: netcost/templates/certificate.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "netcost"
  name: netcost-exporter-ca
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter-ca
    app.kubernetes.io/version: "0.1.0"

---
# Source: netcost/templates/exporter.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
data:
  settings.yaml: |
    {}
---
# Source: netcost/templates/probe.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "netcost"
  name: netcost-probe
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: probe
    app.kubernetes.io/version: "0.1.0"
data:
  settings.yaml: |
    {}
---
# Source: netcost/templates/scheduler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
data:
  settings.yaml: |
    {}
  kube-scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 500
      burst: 1000
    leaderElection:
      leaderElect: true
      retryPeriod: 1s
      resourceNamespace: "netcost"
      resourceName: netcost-scheduler
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: "netcost-scheduler"
        pluginConfig:
          - {name: NodeResourcesFit, args: {ignoredResources: [telemetry/scheduling]}}
      - schedulerName: "setpodnet-scheduler"
        pluginConfig:
          - {name: NodeResourcesFit, args: {ignoredResources: [telemetry/scheduling]}}
      - schedulerName: "setpod-scheduler"
        pluginConfig:
          - {name: NodeResourcesFit, args: {ignoredResources: [telemetry/scheduling]}}
    extenders:
      - urlPrefix: http://127.0.0.1:2023
        nodeCacheCapable: true
        ignorable: false
        filterVerb: shortlist
        prioritizeVerb: prioritize
        preemptVerb: preempt
        weight: 1
        httpTimeout: 5s
      - urlPrefix: http://127.0.0.1:2023
        nodeCacheCapable: true
        ignorable: false
        bindVerb: bind
        httpTimeout: 10m
---
# Source: netcost/templates/scheduler.yaml
# The extender keeps the target layouts here.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "netcost"
  name: netcost-scheduler-layouts
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
    netcost.io/layouts: "true"
---
# Source: netcost/templates/exporter-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
# Source: netcost/templates/scheduler-rbac.yaml
# What the extender needs. kube-scheduler gets the built-in roles, which follow its version.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [nodes, services, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [xgboostjobs, paddlejobs, jaxjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [appgroup.diktyo.x-k8s.io], resources: [appgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [telemetry.intel.com], resources: [taspolicies], verbs: [list, watch]}
  - {apiGroups: [telemetry.intel.com], resources: [taspolicies/status], verbs: [patch]}
  - {apiGroups: [custom.metrics.k8s.io], resources: ["*"], verbs: [get]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, watch]}
---
# Source: netcost/templates/exporter-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: netcost-exporter
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-exporter
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: netcost-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-scheduler
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netcost-scheduler-kube
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-scheduler
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netcost-scheduler-volumes
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-scheduler
---
# Source: netcost/templates/exporter-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["netcost-exporter"]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [netcost-exporter-ca]
    verbs: [get, patch]
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [netcost-scheduler]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [netcost-scheduler]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [netcost-scheduler-layouts]
    verbs: [list, watch, patch]
  # Placeholders.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
# Source: netcost/templates/exporter-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: netcost-exporter
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-exporter
---
# Source: netcost/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: netcost-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "netcost"
    name: netcost-scheduler

---
# Source: netcost/templates/exporter.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
  ports:
    - {name: http, port: 2020, targetPort: http}
  ipFamilyPolicy: PreferDualStack
---
# Source: netcost/templates/scheduler.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: http, port: 2024, targetPort: http}
  ipFamilyPolicy: PreferDualStack
---
# Source: netcost/templates/probe.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: "netcost"
  name: netcost-probe
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: probe
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: probe
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netcost
        app.kubernetes.io/instance: "netcost"
        app.kubernetes.io/component: probe
        app.kubernetes.io/version: "0.1.0"
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        checksum/settings: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: netcost-probe
      # A Service's variables, such as NETCOST_EXPORTER_PORT, would be read as options.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
                - kwok
              - key: liqo.io/type
                operator: NotIn
                values:
                - virtual-node
              - key: node.kubernetes.io/instance-type
                operator: NotIn
                values:
                - eklet
              - key: node-role.kubernetes.io/virtual-node
                operator: DoesNotExist
      tolerations:
      - operator: Exists
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        # Permits ICMP with no capability. A pod on the host's network may not set it.
        sysctls:
          - {name: net.ipv4.ping_group_range, value: 65532 65532}
      containers:
        - name: probe
          image: netcost-probe:0.1.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 20m
              memory: 64Mi
          args:
            - probe
            - --config=/etc/netcost/settings.yaml
            - --exporter=https://netcost-exporter.netcost.svc:2020
            - --token-file=/var/run/secrets/netcost/token
            - --ca-file=/var/run/secrets/netcost/ca.crt
            - --node=$(NODE_NAME)
            - --address=$(POD_IPS)
            - --port=2021
            - --bandwidth-port=2022
            - --health-listen=:2025
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
            - name: HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: echo-udp, containerPort: 2021, protocol: UDP}
            - {name: echo-tcp, containerPort: 2021, protocol: TCP}
            - {name: bandwidth, containerPort: 2022, protocol: TCP}
          livenessProbe:
            httpGet:
              path: /healthz
              port: 2025
            initialDelaySeconds: 10
            timeoutSeconds: 5
            # A hung probe cannot say goodbye.
            terminationGracePeriodSeconds: 1
          readinessProbe:
            tcpSocket: {port: echo-tcp}
            periodSeconds: 5
          volumeMounts:
            - {name: settings, mountPath: /etc/netcost, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: token, mountPath: /var/run/secrets/netcost, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: netcost-probe
        # For iperf3. Neither a drain nor an autoscaler minds a DaemonSet's emptyDir.
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: netcost, expirationSeconds: 3600, path: token}
              - configMap:
                  name: "netcost-exporter-ca"
                  items: [{key: ca.crt, path: ca.crt}]

---
# Source: netcost/templates/exporter.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "netcost"
  name: netcost-exporter
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: exporter
    app.kubernetes.io/version: "0.1.0"
spec:
  # Two exporters would each hear from some of the probes, and hand out clashing tests.
  replicas: 1
  # The new one hears from no probe until it takes over. Recreate would wait for ever for a pod
  # on a lost node.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netcost
        app.kubernetes.io/instance: "netcost"
        app.kubernetes.io/component: exporter
        app.kubernetes.io/version: "0.1.0"
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        checksum/settings: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: netcost-exporter
      # A Service's variables, such as NETCOST_EXPORTER_PORT, would be read as options.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: netcost-critical
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 20
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 20
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: exporter
          image: netcost:0.1.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 1536Mi
            requests:
              cpu: 100m
              memory: 192Mi
          args:
            - exporter
            - --config=/etc/netcost/settings.yaml
            - --listen=:2020
            - --tls-secret=netcost/netcost-exporter
            - --kubernetes
            - --probe-account=netcost/netcost-probe
            - --remeasure-account=netcost/netcost-operator
            - --remeasure-account=netcost/netcost-scheduler
            - --scheduler-name=netcost-scheduler
            - --scheduler-name=setpodnet-scheduler
            - --scheduler-name=setpod-scheduler
          env:
            - {name: TMPDIR, value: /dev/shm}
          ports:
            - {name: http, containerPort: 2020}
          # It is ready once it listens. /readyz waits for the probes, so the Service would have to
          # publish unready pods, and would then go on sending to one on a lost node.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: settings, mountPath: /etc/netcost, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: netcost-exporter

---
# Source: netcost/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "netcost"
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: netcost
      app.kubernetes.io/instance: "netcost"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netcost
        app.kubernetes.io/instance: "netcost"
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/version: "0.1.0"
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        checksum/settings: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
        checksum/kube-scheduler: "ee21e0ac3bcd004db9e5e2137f856b6f1dd52b7f67f74686cd543ffa37e3d510"
    spec:
      serviceAccountName: netcost-scheduler
      # A Service's variables, such as NETCOST_EXPORTER_PORT, would be read as options.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: netcost-critical
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 20
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 20
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: netcost
              app.kubernetes.io/instance: "netcost"
              app.kubernetes.io/component: scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: netcost:0.1.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 1536Mi
            requests:
              cpu: 100m
              memory: 320Mi
          args:
            - scheduler
            - --config=/etc/netcost/settings.yaml
            - --exporter=https://netcost-exporter.netcost.svc:2020
            - --token-file=/var/run/secrets/netcost/token
            - --ca-file=/var/run/secrets/netcost/ca.crt
            # The extender's routes can bind pods, so only this pod may reach them.
            - --listen=127.0.0.1:2023
            - --metrics-listen=:2024
            - --lease=netcost/netcost-scheduler
            - --scheduler-name=netcost-scheduler
            - --scheduler-name=setpodnet-scheduler
            - --scheduler-name=setpod-scheduler
            - --moving=evict
          env:
            # The compiled solver then outlasts a restart of the container. An emptyDir would
            # stop `kubectl drain`, and keep Cluster Autoscaler from removing the node.
            - {name: NUMBA_CACHE_DIR, value: /dev/shm/numba}
            - {name: TMPDIR, value: /dev/shm}
          ports:
            - {name: http, containerPort: 2024}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Pods wait while it hangs, so this is quick. One that hangs would not heed SIGTERM.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 4
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts:
            - {name: settings, mountPath: /etc/netcost, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/netcost, readOnly: true}
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler:v1.34.3
          imagePullPolicy: IfNotPresent
          command:
            - kube-scheduler
            - --config=/etc/netcost/kube-scheduler.yaml
            # Looking up client certificates would need a role in kube-system.
            - --authentication-skip-lookup
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          startupProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            # The extender's health too, or it would keep the Lease beside one that hangs or keeps
            # crashing.
            httpGet: {path: "/healthz?with=kube-scheduler", port: 2024}
            initialDelaySeconds: 10
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
            terminationGracePeriodSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts:
            - {name: settings, mountPath: /etc/netcost, readOnly: true}
      volumes:
        - name: settings
          configMap:
            name: netcost-scheduler
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: netcost, expirationSeconds: 3600, path: token}
              - configMap:
                  name: "netcost-exporter-ca"
                  items: [{key: ca.crt, path: ca.crt}]

---
# Source: netcost/templates/scheduler-admission.yaml
# RBAC cannot say which pods an account may create, or which fields it may patch. A privileged pod,
# or another image in one, would make the scheduler's token root on any node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netcost-scheduler-pods
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler-pods
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: is-the-scheduler
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:netcost:netcost-scheduler'
  validations:
    - expression: >-
        request.operation != 'UPDATE' || (
          object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image) &&
          object.spec.?initContainers.orValue([]).map(c, c.image) ==
            oldObject.spec.?initContainers.orValue([]).map(c, c.image) &&
          has(object.spec.schedulingGates) == has(oldObject.spec.schedulingGates) &&
          (!has(object.spec.schedulingGates) ||
            object.spec.schedulingGates == oldObject.spec.schedulingGates))
      message: netcost's scheduler may not change a pod's images or scheduling gates
    # Nobody lifts this gate, so the pod never runs, whatever a webhook has added to it.
    - expression: >-
        request.operation != 'CREATE' ||
        object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'netcost.io/placeholder')
      message: >-
        netcost's scheduler may create only placeholders, with no privilege, volume or Secret.
        If a webhook adds one, have it skip pods with the label netcost.io/placeholder
---
# Source: netcost/templates/scheduler.yaml
# A kube-scheduler that was frozen or cut off clears the Lease as it ends, even if that is its
# successor's by then. A third could then take it while the successor still runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "netcost"
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [leases]
        resourceNames: [netcost-scheduler]
  variables:
    - name: pods
      expression: request.userInfo.?extra['authentication.kubernetes.io/pod-name'].orValue([])
    - name: holder
      expression: oldObject.spec.?holderIdentity.orValue('')
  validations:
    # kube-scheduler calls itself `<pod name>_<random>`. People are no pods, and may do as they like.
    - expression: >-
        object.spec.?holderIdentity.orValue('') != '' || variables.holder == '' ||
        variables.pods.all(pod, variables.holder.startsWith(pod + '_'))
      message: only the pod that holds this Lease may give it up
---
# Source: netcost/templates/scheduler-admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netcost-scheduler-pods
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler-pods
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netcost-scheduler-pods
  validationActions: [Deny]

---
# Source: netcost/templates/scheduler.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netcost-scheduler
  labels:
    app.kubernetes.io/name: netcost
    app.kubernetes.io/instance: "netcost"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netcost-scheduler
  validationActions: [Deny]
