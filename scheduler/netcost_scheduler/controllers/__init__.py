"""What the scheduler does off the request path."""
