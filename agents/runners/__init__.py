"""Training loops, and the supervisor that evaluates, logs and checkpoints any of them."""
