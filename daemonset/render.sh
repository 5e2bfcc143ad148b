#!/bin/sh
# Prints the plain manifest: the chart with its default values, in a namespace of its own.
# Arguments go to `helm template`.
set -eu

cat <<'YAML'
# Rendered from daemonset/chart by `make manifest`; do not edit.
# Before applying it, set the images' registry, and kube-scheduler's tag to the cluster's version.
apiVersion: v1
kind: Namespace
metadata:
  name: netcost
  labels:
    pod-security.kubernetes.io/enforce: restricted
YAML
"${HELM:-helm}" template netcost "$(dirname "$0")/chart" --namespace netcost --kube-version 1.34.3 \
    --no-hooks "$@"
