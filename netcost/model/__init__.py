"""Plain data shared by all parts. Nothing here imports NumPy: the probe loads it."""
