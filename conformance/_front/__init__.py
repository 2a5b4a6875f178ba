"""The two ways in: the command and pytest."""
