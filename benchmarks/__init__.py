"""Figures for docs/performance.md, each measured beside its reference in one run."""
