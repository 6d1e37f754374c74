"""Settings, and everything that a run writes or reads back."""
