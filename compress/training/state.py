"""What an interrupted run needs to go on: safetensors, with versioned JSON in the header."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from compress.errors import InputError
from compress.support.documents import Record, check_version, parse_json, validate
from compress.support.files import atomic_path

_HEADER_KEY = "compress"
_ADVICE = "add --restart to discard it, or choose another folder with -o"


class Epoch(Record):
    epoch: int
    loss: float
    pictures: int
    seconds: float  # without scoring
    metrics: dict[str, float]  # none where the epoch was not scored


class _Header(Record):
    format: Literal["compress-training"] = "compress-training"
    version: Literal[1] = 1
    inputs: dict[str, str]
    history: tuple[Epoch, ...]


@dataclass(frozen=True, eq=False)
class State:
    history: tuple[Epoch, ...]
    parts: Mapping[str, Mapping[str, Tensor]]  # the weights, their average and the optimiser's moments


def save_state(state: State, inputs: dict[str, str], path: Path) -> None:
    """`inputs` describes all that the run follows from."""
    named = {f"{part}/{key}": value for part, tensors in state.parts.items() for key, value in tensors.items()}
    header = _Header(inputs=inputs, history=state.history).model_dump_json()
    with atomic_path(path) as partial:
        try:
            save_file({name: value.cpu().contiguous() for name, value in named.items()}, partial, {_HEADER_KEY: header})
        except SafetensorError as error:
            raise InputError(f"{path}: cannot be written: {error}") from error


def read_state(path: Path, inputs: Mapping[str, str]) -> State:
    """Refuses the state of a run that had other inputs."""
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            document = parse_json((file.metadata() or {}).get(_HEADER_KEY, "null"), path)
            check_version(document, "compress-training", 1, path)
            header = validate(_Header, document, path)
            if changed := [key for key, value in inputs.items() if header.inputs.get(key) != value]:
                raise InputError(f"{path}: is from a run that differs in {', '.join(changed)}; {_ADVICE}")
            for name in file.keys():  # noqa: SIM118 (not a dict)
                part, _, key = name.partition("/")
                parts.setdefault(part, {})[key] = file.get_tensor(name).clone()  # the file is soon replaced
    except SafetensorError as error:
        raise InputError(f"{path}: is damaged; {_ADVICE}") from error
    return State(header.history, parts)
