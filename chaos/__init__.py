"""Faults, churn and uninstalling on the lab cluster, judged from outside; see `make chaos`."""
