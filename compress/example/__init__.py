"""The demo's example: drawn leaves, and a small detector trained on such drawings. All of it is synthetic."""

from pathlib import Path

DETECTOR = Path(__file__).with_name("leaf-detector.safetensors")
