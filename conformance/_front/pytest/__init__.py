"""The suite as pytest items."""
