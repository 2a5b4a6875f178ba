"""Writes a stand-alone script and a bug report for each failure of a backend that has native code."""
