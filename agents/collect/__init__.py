"""Steps envs in this process, in subprocesses, on another machine or in a batched simulator.

Nothing here needs torch.
"""
