"""A search that learns: it keeps the cases that showed something new, and varies those."""
