"""Fills memory, calls a backend and checks the result. All of this runs in the worker."""
