"""The Kubernetes API: calls and watches."""
