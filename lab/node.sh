#!/bin/sh
# Process 1 of a lab node, in mount, UTS and PID namespaces of its own.
# Usage: node.sh NAME ADDRESSES LABELS, in the directory that node.py has filled.
set -eu

echo "$1" > /proc/sys/kernel/hostname

for private in /run /var/lib /var/log; do
    mount -t tmpfs tmpfs "$private"
done
mount --make-rshared /

# kubelet insists on these machine-wide settings. Let it read them from plain files instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

containerd --config containerd.toml > containerd.log 2>&1 &
# ctr waits for the socket to appear, but gives up if it is bound and not yet listening.
for _ in $(seq 100); do
    ctr --connect-timeout 60s version && break
    sleep 0.1
done
kube-proxy --config kube-proxy.json > kube-proxy.log 2>&1 &
kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip "$2" --node-labels "$3" \
    > kubelet.log 2>&1
