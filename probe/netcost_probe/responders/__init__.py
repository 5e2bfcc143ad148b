"""What a probe answers for its peers."""
