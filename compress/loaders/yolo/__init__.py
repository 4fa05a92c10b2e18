"""YOLO checkpoints. Everything is read from the module tree, never from the YAML stored beside it."""

from compress.loaders.yolo.checkpoint import load_yolo

__all__ = ["load_yolo"]
