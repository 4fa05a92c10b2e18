"""What a pickle gets in place of the classes and functions that it names: objects that only hold data."""

import sys
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from compress.model.graph import Array

_PATHS = [f"{flavour}{system}Path" for flavour in ("", "Pure") for system in ("", "Posix", "Windows")]
# Found beside the weights in training arguments and logs. Any other name in the standard library is refused.
_HARMLESS = {
    *(f"{module}.{path}" for module in ("pathlib", "pathlib._local") for path in _PATHS),
    *(f"builtins.{name}" for name in ("bool", "int", "float", "complex", "str", "bytes")),
    *(f"builtins.{name}" for name in ("bytearray", "object", "range", "slice")),
    *(f"datetime.{name}" for name in ("date", "datetime", "timedelta", "timezone")),
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric._frombuffer" for core in ("core", "_core")),
    "argparse.Namespace",
    "collections.deque",
    "dill._dill._create_array",
    "functools.partial",
    "numpy.dtype",
    "torch.device",
    "types.SimpleNamespace",
    "typing.Any",
}


class RefusedName(Exception):
    """The pickle wants a function that could do anything."""


class StandIn:
    """Holds what was pickled for an object. A module's children, parameters and buffers read as attributes."""

    kind = ""  # the class's name
    origin = ""  # the same, with its module

    def __init__(self, *arguments: Any) -> None:
        # Restoring an object skips __init__, so this is a call. A capital marks a class, such as an enumeration.
        if self.origin not in _HARMLESS and not self.kind.lstrip("_")[:1].isupper():
            raise RefusedName(self.origin)
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state.update(state if isinstance(state, dict) else {"__state__": state})

    def __setitem__(self, key: object, value: object) -> None:
        self.state[key] = value

    def extend(self, items: Iterable[object]) -> None:
        self.state.setdefault("__items__", []).extend(items)

    @property
    def state(self) -> dict[Any, Any]:
        return self.__dict__.setdefault("state", {})

    def get(self, name: str, default: Any = None) -> Any:
        for table in (self.state, *(self.state.get(key, {}) for key in ("_modules", "_parameters", "_buffers"))):
            if name in table:
                return table[name]
        return default

    def __getattr__(self, name: str) -> Any:
        value = self.get(name, self)
        if value is self:
            raise AttributeError(f"{self.kind} has no {name}")
        return value

    def children(self) -> Iterator[tuple[str, "StandIn"]]:
        return ((name, child) for name, child in self.get("_modules", {}).items() if child is not None)

    def array(self, name: str) -> Array | None:
        tensor = self.get(name)
        return None if tensor is None else tensor.float().numpy()


@dataclass(frozen=True)
class Method:
    """A method of a pickled object or class. Fusing a YOLO model replaces `forward` by one."""

    name: str


def _method(owner: object, name: str) -> Method:
    if not issubclass(owner if isinstance(owner, type) else type(owner), StandIn):
        raise RefusedName("builtins.getattr")
    return Method(name)


def _numpy_scalar(dtype: StandIn, data: bytes) -> object:
    return np.frombuffer(data, dtype.arguments[0]).item()


_PLAIN_DATA: dict[str, Callable[..., Any]] = {
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "builtins.dict": dict,
    "builtins.frozenset": frozenset,
    "builtins.getattr": _method,
    "builtins.list": list,
    "builtins.set": set,
    "builtins.tuple": tuple,
    "collections.Counter": dict,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": lambda *_: {},
    # Some Ultralytics releases save with dill where it is installed.
    "dill._dill._load_type": lambda name: stand_in_for("builtins", name),
    "numpy._core.multiarray.scalar": _numpy_scalar,
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "torch.Size": tuple,
}


def stand_in_for(module: str, name: str) -> Callable[..., Any]:
    """Nothing is ever imported, and every answer is a new object, so a pickle cannot alter anything that lasts."""
    # Protocol 2 writes Python 2's names.
    module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
    origin = f"{module}.{name}"
    if origin in _PLAIN_DATA:
        return lambda *arguments: _PLAIN_DATA[origin](*arguments)
    if module.partition(".")[0] in sys.stdlib_module_names and origin not in _HARMLESS:
        raise RefusedName(origin)
    return type("StandIn", (StandIn,), {"kind": name, "origin": origin})
