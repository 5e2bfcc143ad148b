"""Filters and scores: pure functions of a pod, its candidate nodes and the cluster.

What `__all__` lists is public; all else is internal.
"""

__all__: list[str] = []
