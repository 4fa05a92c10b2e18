"""A user's own `nn.Module`: given to the Python API, or made by a `package.module:factory` that the user names."""

import importlib
import sys
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

from torch import nn

from compress.errors import InputError
from compress.loaders.importing import first_line
from compress.loaders.libraries import capture_timm
from compress.loaders.options import LoadOptions
from compress.loaders.torch_modules import capture, private_copy
from compress.loaders.weights import load_weights, read_weights
from compress.model.model import Model


def load_module(module: nn.Module, options: LoadOptions, label: object) -> Model:
    module = private_copy(module, label)
    if options.weights is not None:
        path = Path(options.weights)
        load_weights(module, read_weights(path), path)
    with redirect_stdout(sys.stderr):  # whatever the user's code prints must not spoil --json
        return (capture_timm if hasattr(module, "pretrained_cfg") else capture)(module, options, label)


def load_factory(name: str, options: LoadOptions) -> Model:
    """The factory takes no arguments; a class or a ready module will do too."""
    package, _, attribute = name.partition(":")
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            try:
                importlib.invalidate_caches()
                found: Any = reduce(getattr, attribute.split("."), importlib.import_module(package.removesuffix(".py")))
                module = found if isinstance(found, nn.Module) else found()
            except (Exception, SystemExit) as error:  # the user's code may raise anything
                raise InputError(f"{name}: {type(error).__name__}: {first_line(error)}") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"{name}: gives a {type(module).__name__}, not a torch.nn.Module")
        return load_module(module, options, name)
    finally:
        sys.path.remove(folder)
