"""Training in many processes: Hogwild, and Ape-X on Ray."""
