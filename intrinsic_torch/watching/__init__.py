"""From a stream of frames to events: one start and one end for each object."""
