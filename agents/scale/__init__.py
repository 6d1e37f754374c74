"""Trains in many processes, with Hogwild or with Ape-X on Ray."""
