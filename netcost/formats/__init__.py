"""Files that people write or save."""
