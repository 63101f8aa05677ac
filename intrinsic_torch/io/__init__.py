"""Images, video and model files on disk."""
