# For scoring only: shadowed pages in data.root/photo, and their clean shots in data.root/clean.
name: documents
