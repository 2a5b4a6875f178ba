"""The built-in backends. They use only what an outside plugin can use."""
