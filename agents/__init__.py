"""The learner and its add-ons, and what runs them: envs, training loops and records.

Import from the files themselves, as in `from sackit.agents.sac import SAC`. This one imports none,
so that `-h`, env workers and the env server start without loading torch.
"""
