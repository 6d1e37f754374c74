"""Steps envs: in this process, in subprocesses, on another machine or batched. Needs no torch."""
