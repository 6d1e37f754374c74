"""Handles all that a run writes or reads back: its folder, checkpoints, logs and policies."""
