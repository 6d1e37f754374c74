"""The training loop, and the supervisor that evaluates, logs and checkpoints it."""
