"""Host code: turns an op into programs, and runs them for the suite."""
