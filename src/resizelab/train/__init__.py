"""Training and evaluation: one loop, and one small object for each task."""
