"""Changes to the served Python's packages: which one cures a fault, and the commands that make it."""
