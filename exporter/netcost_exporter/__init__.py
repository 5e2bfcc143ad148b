"""The exporter: hands out the measuring, and serves the cost matrix."""
