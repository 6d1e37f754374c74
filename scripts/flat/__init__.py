"""SAC as single files. all_add_ons.py is written by hand, and eject cuts the others from it."""
