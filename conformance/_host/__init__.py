"""Where a backend lives: the bases that it may have, and the worker process."""
