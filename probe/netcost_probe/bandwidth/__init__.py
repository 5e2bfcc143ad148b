"""The two ends of a bandwidth test, by iperf3. The exporter says when to be which."""
