"""Crops of a fixed camera's footage, with exact light and masks, to train the light network."""
