"""Counts the bytes between addresses that pass through this node, in netfilter.

An nftables set sums them. conntrack's counters miss older connections, and cost by the connection.
Sockets and eBPF on a pod's interface see only the ClusterIP, and need more than `NET_ADMIN`.
"""
