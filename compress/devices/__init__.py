"""Where a model is timed. Every device gives the same measurement record."""
