# Your own images, pairs or frames.
name: folder
