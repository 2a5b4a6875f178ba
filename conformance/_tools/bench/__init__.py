"""`conformance bench`: times cases that conform, and compares runs."""
