"""A function for each command. `compress` itself offers them under the same names."""
