"""Training runs from start to finish: train, resume, load and export."""
