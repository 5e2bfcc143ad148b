"""Who measures what, and when."""
