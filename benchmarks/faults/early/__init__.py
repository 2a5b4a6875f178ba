"""How many faults a slow backend catches."""
