"""Makes one env or batched simulator, and describes it. This package does not need torch."""
