"""The chip: memory, NoC, circular buffers, compute, the scheduler and the sanitizer."""
