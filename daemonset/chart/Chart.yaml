apiVersion: v2
name: netcost
description: Measure what it costs for Kubernetes nodes to talk to each other, and schedule by it
version: 0.1.0
appVersion: 0.1.0
annotations:
  artifacthub.io/license: Apache-2.0
# From 1.30 on, a pod's token names its node, which keeps a probe from reporting for another.
kubeVersion: ">=1.30.0-0"
