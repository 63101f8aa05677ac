"""A fixed camera's reflectance and changing light."""
