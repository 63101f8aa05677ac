"""Weighted least-squares reconstruction of an image from filter responses."""
