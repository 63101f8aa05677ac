"""Scene and noise."""
