"""Plants faults in a copy of the built-in backends, and measures how well the suite catches them."""
