"""Shrink vision models for phones. Each function is imported on first use, which keeps `--help` quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from compress.errors import CompressError, InputError, TargetMissed, ToolError

if TYPE_CHECKING:
    from compress.api.app import app
    from compress.api.audit import audit
    from compress.api.bench import bench
    from compress.api.check import check
    from compress.api.demo import demo
    from compress.api.evaluate import evaluate
    from compress.api.export import export
    from compress.api.info import info
    from compress.api.list_devices import list_devices
    from compress.api.load import load
    from compress.api.predict import predict
    from compress.api.run import run
    from compress.api.tables import tables
    from compress.api.train import train

__all__ = [
    "CompressError",
    "InputError",
    "TargetMissed",
    "ToolError",
    "app",
    "audit",
    "bench",
    "check",
    "demo",
    "evaluate",
    "export",
    "info",
    "list_devices",
    "load",
    "predict",
    "run",
    "tables",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'compress' has no attribute {name!r}")
    return getattr(import_module(f"compress.api.{name}"), name)
