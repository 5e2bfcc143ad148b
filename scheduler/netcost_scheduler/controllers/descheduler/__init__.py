"""Evicts the pods of a running application towards a better layout.

It patches no workload: evictions obey disruption budgets, and do not fight the workload's owner.
"""
