"""What the exporter serves to its readers."""
