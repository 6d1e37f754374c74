"""Commands around run.py."""
