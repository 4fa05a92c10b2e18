"""Rewriting an exported NCNN model as INT8. Nothing here imports torch."""
