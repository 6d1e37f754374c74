"""The parts of scripts/benchmark.py. They run from a checkout only."""
