"""The two papers' tables, recreated: `rice.py` and `ensemble.py` say what to measure and how to lay it out."""
