"""Shading and albedo."""
