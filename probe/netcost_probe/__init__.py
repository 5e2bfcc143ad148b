"""The probe: measures one node and its links, and reports to the exporter."""
