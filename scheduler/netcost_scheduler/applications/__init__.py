"""What pods declare about their peers: one parser a dialect, one model."""
