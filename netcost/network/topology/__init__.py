"""Nested groups of nodes, found from measured round trips alone.

Estimates would form groups from their own errors. A node whose zone is uncertain gets none, since
its label would make a false zone last.
"""
