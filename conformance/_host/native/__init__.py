"""Backends that give their calls to a runtime as source code."""
