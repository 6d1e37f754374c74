"""What becomes of a trained policy: playing, filming and exporting it."""
