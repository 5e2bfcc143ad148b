"""The checks of `netcost doctor` that ask the Kubernetes API.

For the exporter to make them, it would need to read ConfigMaps throughout the cluster.
"""
