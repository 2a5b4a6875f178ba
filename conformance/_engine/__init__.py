"""Fills, runs, checks, shrinks and explains cases."""
