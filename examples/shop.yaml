# One application of five pods. It also talks to the StatefulSet `db`, which already runs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend
spec:
  replicas: 2
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend, app_ad: shop, nb_pods: "5", id: "3"}
      annotations:
        communication-with: cart, catalog
    spec:
      schedulerName: netcost-scheduler
      containers:
        - name: frontend
          image: nginx
          resources:
            requests: {cpu: "1", memory: 512Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: cart
  labels: {app_ad: shop, nb_pods: "5", id: "2"}
  annotations:
    communication-with: cache
    latency-cache: "10"
spec:
  schedulerName: netcost-scheduler
  containers:
    - name: cart
      image: nginx
      resources:
        requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog
  labels: {app_ad: shop, nb_pods: "5", id: "2"}
  annotations:
    netcost.io/peers: "[{name: db, bandwidth: 5, maxLatency: 2ms}]"
spec:
  schedulerName: netcost-scheduler
  containers:
    - name: catalog
      image: nginx
      resources:
        requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache
  labels: {app_ad: shop, nb_pods: "5", id: "1"}
spec:
  schedulerName: netcost-scheduler
  containers:
    - name: cache
      image: redis
      resources:
        requests: {cpu: 250m, memory: 2Gi}
