"""Teaching a changed network what the original knows."""
