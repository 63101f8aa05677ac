"""Gradient training of any model."""
