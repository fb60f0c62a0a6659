"""The training loop, run folders, and scoring."""
