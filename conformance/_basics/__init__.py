"""What every layer uses: dtypes, errors, checks of fields, and sources of choices."""
