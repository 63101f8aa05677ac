"""From a photo of a page to a finished page."""
