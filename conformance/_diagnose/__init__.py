"""From a failure to its smallest case and its trigger."""
