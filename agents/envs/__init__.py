"""Makes one env or batched simulator, and describes it. Needs no torch."""
