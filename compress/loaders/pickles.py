"""Reading a PyTorch checkpoint without running any of it.

`torch.load(weights_only=True)` cannot open modules saved before PyTorch 1.6, subclasses of dict, or pickle
protocols after 2. So the two containers are read here, and the pickle in them sees only stand-ins.
"""

import io
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch

from compress.errors import InputError
from compress.loaders.limits import check_files, check_size
from compress.loaders.stand_ins import RefusedName, StandIn, stand_in_for

__all__ = ["StandIn", "read_pickle"]

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "BFloat16Storage": torch.bfloat16,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "ShortStorage": torch.int16,
}


def read_pickle(path: Path) -> Any:
    """The file's tensors and plain containers as they are, and a StandIn for every other object."""
    try:
        check_files([path], path)
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            return _read_zip(file, path) if is_zip else _read_legacy(file, path)
    except RefusedName as error:
        raise InputError(
            f"{path}: asks for {printable(str(error))}, which compress will not run; "
            "if you trust the file, save only its model or state dict again"
        ) from error
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except Exception as error:  # a damaged pickle can raise any exception
        raise InputError(f"{path}: is truncated, damaged or not a PyTorch checkpoint") from error


def printable(text: str) -> str:
    """Names come from the file, and must not break a message's one line."""
    return text if text.isprintable() else repr(text)


# The C unpickler allocates whatever a damaged memo index asks for; the Python one does not.
class _Unpickler(pickle._Unpickler):
    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file, encoding="utf-8")
        self._path = path
        self.storages: dict[str, torch.Tensor] = {}
        self._storage_bytes = self._tensor_bytes = 0

    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        match f"{module}.{name}":
            case "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2":
                return lambda *arguments: self._view(*arguments[:4])
            case "torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch._tensor._rebuild_from_type_v2":
                return lambda rebuild, _, arguments, __: rebuild(*arguments)
        return stand_in_for(module, name)

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # old releases stored each module's class with its source text
            return reference[1]
        _, storage_type, key, _, length, *_ = reference
        if storage_type.kind not in _STORAGE_TYPES:
            raise InputError(
                f"{self._path}: holds tensors in a {printable(storage_type.kind)}; save it in FP32 or FP16"
            )
        if key not in self.storages:
            dtype = _STORAGE_TYPES[storage_type.kind]
            self._storage_bytes += length * dtype.itemsize
            check_size(self._storage_bytes, self._path)
            self.storages[key] = torch.empty(length, dtype=dtype)
        return self.storages[key]

    def _view(self, storage: torch.Tensor, offset: int, shape: tuple[int, ...], strides: Any) -> torch.Tensor:
        tensor = storage.as_strided(shape, strides, offset)
        # Views can repeat a small storage any number of times.
        self._tensor_bytes += math.prod(tensor.shape) * tensor.itemsize
        check_size(self._tensor_bytes, self._path)
        return tensor


def _fill(storage: torch.Tensor, source: Any) -> None:
    if source.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
        raise EOFError


def _read_zip(file: IO[bytes], path: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "constants.pkl" in records:
            raise InputError(f"{path}: is TorchScript, a program; give the checkpoint it came from, or an ONNX file")
        unpickler = _Unpickler(io.BytesIO(archive.read(records["data.pkl"])), path)
        checkpoint = unpickler.load()
        for key, storage in unpickler.storages.items():
            with archive.open(records[f"data/{key}"]) as record:
                _fill(storage, record)
    return checkpoint


def _read_legacy(file: IO[bytes], path: Path) -> Any:
    """Five pickles (magic number, version, system, content, storage keys), then each storage after its length."""
    if _Unpickler(file, path).load() != _LEGACY_MAGIC:
        raise pickle.UnpicklingError
    for _ in ("version", "system"):
        _Unpickler(file, path).load()
    unpickler = _Unpickler(file, path)
    checkpoint = unpickler.load()
    for key in _Unpickler(file, path).load():
        storage = unpickler.storages.pop(key)
        if int.from_bytes(file.read(8), "little") != len(storage):
            raise pickle.UnpicklingError
        _fill(storage, file)
    if unpickler.storages:
        raise EOFError
    return checkpoint
