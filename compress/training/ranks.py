"""Several processes under torchrun: rank 0 leads, and the others join it for the steps that are worth sharing.

Every exchange begins with the same small meeting, and so does the end of a shared call. A rank that fails reports at
the next meeting, whichever it is, so none is left waiting.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from compress.errors import CompressError, ToolError

T = TypeVar("T")
_PATIENCE = timedelta(days=7)  # rank 0 may work alone for long; a rank that dies closes its sockets at once
_leading_alone = False


class _FailedElsewhere(ToolError):
    """Another rank failed during a shared call."""


def world_size() -> int:
    return int(os.environ["WORLD_SIZE"]) if dist.is_available() and dist.is_torchelastic_launched() else 1


def rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def lead(work: Callable[[], T]) -> T | None:
    """Rank 0 does the work. The others serve its calls of `on_every_rank` until it has ended, and return None."""
    global _leading_alone
    if world_size() == 1 or _leading_alone:
        return work()
    _connect()
    if rank() > 0:
        while call := _announce(None):
            with suppress(CompressError):  # rank 0 reports it
                _run_together(*call)
        return None
    _leading_alone = True
    try:
        return work()
    finally:
        _leading_alone = False
        with suppress(RuntimeError):  # a rank that has died needs no release
            _announce(None)


def on_every_rank(function: Callable[..., T], *arguments: Any) -> T:
    """Within `lead`, run a module-level function on all ranks and return rank 0's result. Elsewhere, just call it."""
    global _leading_alone
    if not _leading_alone:
        return function(*arguments)
    _announce((function, arguments))
    _leading_alone = False
    try:
        return _run_together(function, arguments)
    finally:
        _leading_alone = True


def copy_from_first_rank(network: nn.Module) -> None:
    if _together():
        _meet()
        for tensor in network.state_dict().values():
            shared = tensor.contiguous()
            dist.broadcast(shared, 0)
            tensor.copy_(shared)


def average_gradients(network: nn.Module, progress: float) -> float:
    """Give every rank the mean gradient, a missing one counting as zero. Returns the furthest `progress` of any."""
    if not _together():
        return progress
    progress = _meet(progress)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    pieces = [p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten() for p in parameters]
    flat = torch.cat([*pieces, pieces[0].new_tensor([p.grad is not None for p in parameters])])
    dist.all_reduce(flat)
    *means, present = flat.div_(world_size()).split([*map(len, pieces), len(parameters)])
    for parameter, mean, share in zip(parameters, means, present.tolist(), strict=True):
        parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape)) if share else None
    return progress


def _together() -> bool:
    return world_size() > 1 and not _leading_alone


def _connect() -> None:
    if dist.is_initialized():
        return
    backend = "gloo"
    if torch.cuda.is_available():
        local_rank, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if local_rank >= count:
            raise ToolError(f"torchrun started more processes than this machine's {count} GPUs; lower --nproc-per-node")
        torch.cuda.set_device(local_rank)
        backend = "cpu:gloo,cuda:nccl" if dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=_PATIENCE)


def _announce(message: Any) -> Any:
    box = [message]
    dist.broadcast_object_list(box, 0, device=torch.device("cpu"))
    return box[0]


def _run_together(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    try:
        result = function(*arguments)
        _meet()
    except _FailedElsewhere:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, CompressError) else f"{type(error).__name__}: {error}"
        with suppress(_FailedElsewhere):
            _meet(failure=cause)
        if rank() == 0:
            raise
        raise ToolError(cause) from error
    return result


def _meet(progress: float = 0.0, failure: str | None = None) -> float:
    _connect()
    news = torch.tensor([progress, failure is not None], dtype=torch.float64)
    dist.all_reduce(news, dist.ReduceOp.MAX)
    if news[1]:
        failures: list[str | None] = [None] * world_size()
        dist.all_gather_object(failures, failure)
        raise _FailedElsewhere(next(f"rank {n}: {cause}" for n, cause in enumerate(failures) if cause is not None))
    return float(news[0])
