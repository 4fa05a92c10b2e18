"""Exported files as they lie on disk. Nothing here imports torch."""
