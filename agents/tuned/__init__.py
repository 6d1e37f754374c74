"""The tuned CPU path: record a function of plain torch once, then repeat only its arithmetic.

Start at tape.py. Nothing here knows about SAC, and no gradient is derived by hand.
"""
