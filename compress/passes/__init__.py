"""Steps from a Model to a Model."""
