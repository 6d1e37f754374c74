"""The compiled update: record a function of plain torch once, then run it without Python.

    tape.py -> recording.py -> watch.py -> program.py -> native/

Start at tape.py. Nothing here knows about SAC, and no gradient is derived by hand.
"""
