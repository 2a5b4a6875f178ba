"""Measures how true the suite's triggers are, on faults whose true conditions are known. See docs/results.md."""
