"""Declares the flags, parses their values, and reads presets and config files, without torch."""
