# A pod that talks to the StatefulSet `db`, and minds latency more than bandwidth.
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations:
    communication-with: db
    latency-db: "3"
spec:
  schedulerName: netcost-scheduler
  containers:
    - name: web
      image: nginx
      resources:
        requests: {cpu: 500m, memory: 512Mi}
