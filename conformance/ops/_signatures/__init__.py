"""Ops that are stated by a signature: named operands, whose shapes are expressions of named sizes."""
