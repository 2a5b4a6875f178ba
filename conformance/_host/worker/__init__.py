"""Loads a backend into a process of its own, so that nothing it does can take the run down."""
