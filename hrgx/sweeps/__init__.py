"""Many independent fits: splitting the data, running them, and checkpoints."""
