"""The parts of scripts/eject.py."""
