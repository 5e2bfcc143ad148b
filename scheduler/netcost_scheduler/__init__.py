"""The scheduler: an extender beside a stock kube-scheduler."""
