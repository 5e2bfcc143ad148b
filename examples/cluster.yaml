# Five nodes in two zones, as `kubectl get nodes,pods,services -A -o yaml` would list them.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-1
      labels: {topology.kubernetes.io/zone: east}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-2
      labels: {topology.kubernetes.io/zone: east}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-3
      labels: {topology.kubernetes.io/zone: east}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: west-1
      labels: {topology.kubernetes.io/zone: west}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: west-2
      labels: {topology.kubernetes.io/zone: west}
    spec:
      unschedulable: true
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-0
      namespace: default
      ownerReferences:
        - {apiVersion: apps/v1, kind: StatefulSet, name: db}
    spec:
      nodeName: east-1
      containers:
        - name: db
          image: postgres
          resources:
            requests: {cpu: "1", memory: 4Gi}
    status:
      phase: Running
