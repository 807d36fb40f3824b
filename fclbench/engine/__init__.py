"""One run: the loop over tasks and rounds, and its checkpoints."""
