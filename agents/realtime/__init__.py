"""--realtime: this process acts, and a child process learns, so that no step waits for an update.

    loop.py (here) <- ipc/mailbox.py -> learner.py (in the child)

A thread would not do, since recording an update holds Python's interpreter lock for a second.
"""
