"""Flags: their declarations, their values, presets, and files of them. None of it loads torch."""
