"""`--weights`: a state dict, however its trainer wrapped it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from compress.errors import InputError
from compress.loaders.limits import check_files
from compress.loaders.pickles import read_pickle

State = dict[str, Tensor]
# Averaged weights come first: they are the ones that a trainer evaluates.
_WRAPPERS = ("state_dict_ema", "model_ema", "ema", "state_dict", "model_state_dict", "model_state", "model", "net")


def read_weights(path: Path) -> State:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    check_files([path], path)
    try:
        state = _unwrapped(load_file(path) if path.suffix.lower() == ".safetensors" else read_pickle(path))
    except SafetensorError as error:
        raise InputError(f"{path}: is truncated or not a safetensors file") from error
    if not state:
        raise InputError(f"{path}: holds no state dict; save one with torch.save(model.state_dict(), FILE)")
    return state


def _unwrapped(saved: Any) -> State:
    if not isinstance(saved, Mapping):
        return {}
    for key in _WRAPPERS:
        if isinstance(inner := saved.get(key), Mapping) and inner is not saved and (state := _tensors(inner)):
            return state
    return _tensors(saved)


def _tensors(saved: Mapping[Any, Any]) -> State:
    return {key: value for key, value in saved.items() if isinstance(key, str) and isinstance(value, Tensor)}


def named_for(module: nn.Module, state: State, path: Path) -> State:
    """The state under the module's names. DataParallel, Lightning and torch.compile each put a prefix before them."""
    wanted = [key for key in module.state_dict() if not key.endswith("num_batches_tracked")]
    prefixes = [key.removesuffix(wanted[0]) for key in state if f".{key}".endswith(f".{wanted[0]}")] if wanted else []
    whole = [prefix for prefix in prefixes if all(prefix + key in state for key in wanted)]
    if len(whole) > 1 and "" not in whole:
        raise InputError(f"{path}: holds several such networks ({', '.join(whole)}); save the state dict of one")
    if not whole:
        prefix = min(prefixes, key=len, default="")
        missing = [key for key in wanted if prefix + key not in state]
        first = f", the first being {missing[0]}" if missing else ""
        raise InputError(f"{path}: is for another network: it lacks {len(missing)} of {len(wanted)} tensors{first}")
    prefix = min(whole, key=len)
    named = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    # A deeper network holds every name of a shallower one. What lies outside the module, a loss say, is harmless.
    own = module.state_dict()
    parts = {key.partition(".")[0] for key in own}
    if extra := [key for key in named if key not in own and key.partition(".")[0] in parts]:
        raise InputError(
            f"{path}: is for another network: it has {len(extra)} more tensors, the first being {extra[0]}"
        )
    return {key: value for key, value in named.items() if key in own}


def class_count(module: nn.Module, state: State, path: Path) -> int:
    """How many outputs the saved weights give the module's last layer."""
    last = [key for key, value in module.state_dict().items() if value.ndim > 1][-1]
    return len(named_for(module, state, path)[last])


def load_weights(module: nn.Module, state: State, path: Path) -> None:
    named, own = named_for(module, state, path), module.state_dict()
    for key, value in named.items():
        if value.shape != own[key].shape:
            shapes = f"{tuple(value.shape)}, not {tuple(own[key].shape)}"
            raise InputError(f"{path}: is for another network: {key} has shape {shapes}")
    module.load_state_dict(named, strict=False)
