"""The child processes of an export. Their imports take longer than their work, so they can start ahead of it."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module

from compress.support.child import Child

SIMPLIFIER, CHECKER = "onnxsim", "the exported file"
_IMPORTS = {
    SIMPLIFIER: ("compress.exporting.onnx_file", "onnxsim"),
    CHECKER: ("compress.exporting.verify", "compress.runtimes.onnx_runtime", "compress.runtimes.ncnn_runtime"),
}
_waiting: ContextVar[dict[str, tuple[Child, Future[None]]]] = ContextVar("waiting")


@contextmanager
def helpers_started() -> Iterator[None]:
    """Within the block `helper` reuses two processes, which get ready while the caller loads its model."""
    with ThreadPoolExecutor(len(_IMPORTS)) as pool, ExitStack() as stack:
        waiting = {}
        for label, modules in _IMPORTS.items():
            child = stack.enter_context(Child(label))
            waiting[label] = child, pool.submit(child.call, f"{__name__}:import_all", modules)
        stack.callback(_waiting.reset, _waiting.set(waiting))
        yield


@contextmanager
def helper(label: str) -> Iterator[Child]:
    waiting = _waiting.get({})
    if label not in waiting:
        with Child(label) as child:
            yield child
        return
    child, ready = waiting.pop(label)
    ready.result()
    yield child
    waiting[label] = child, ready  # not after a failure, which it may not have survived


def import_all(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(name)
