"""Making envs and stepping them: in process, in subprocesses or on another machine.

Needs only gymnasium and numpy.
"""
