"""The learner's parts beyond plain SAC and the six add-ons. Each file changes one thing."""
