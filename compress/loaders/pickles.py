"""Opening a torch pickle without running any of it: every class it names becomes an inert stand-in."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from compress.errors import InputError
from compress.model.graph import Array

_NETWORK_PACKAGES = ("models.", "yolov5.", "ultralytics.", "torch.nn.modules.")
_INERT_VALUES = {
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{module}.{name}Path" for module in ("pathlib", "pathlib._local") for name in ("", "Posix", "Windows")),
}


class StandIn:
    """Holds what was pickled for an object. A module's children, parameters and buffers read as attributes."""

    kind = ""
    origin = ""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.__dict__["state"] = state if isinstance(state, dict) else {}

    def get(self, name: str, default: Any = None) -> Any:
        state = self.__dict__.get("state", {})
        for table in (state, *(state.get(key, {}) for key in ("_modules", "_parameters", "_buffers"))):
            if name in table:
                return table[name]
        return default

    def __getattr__(self, name: str) -> Any:
        value = self.get(name, self)
        if value is self:
            raise AttributeError(f"{self.kind} has no {name}")
        return value

    def children(self) -> Iterator[tuple[str, "StandIn"]]:
        return iter(self.get("_modules", {}).items())

    def array(self, name: str) -> Array | None:
        tensor = self.get(name)
        return None if tensor is None else tensor.detach().float().numpy()


def read_pickle(path: Path) -> Any:
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        refused = sorted(n for n in names if n not in _INERT_VALUES and not n.startswith(_NETWORK_PACKAGES))
        if refused:
            raise InputError(f"{path}: refers to {', '.join(refused)}, which compress will not load or run")
        stand_ins: list[Any] = [
            (type("StandIn", (StandIn,), {"kind": name.rpartition(".")[2], "origin": name}), name) for name in names
        ]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError) as error:
        raise InputError(f"{path}: is truncated or not a PyTorch checkpoint") from error
