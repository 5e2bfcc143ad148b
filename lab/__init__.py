"""A real Kubernetes cluster on one machine, for tests and benchmarks. Not part of the wheel."""
