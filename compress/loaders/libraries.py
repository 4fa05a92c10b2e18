"""`timm:NAME` and `torchvision:NAME`, with the preprocessing that each was trained for."""

import difflib
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from compress.data.imagenet import imagenet_names
from compress.errors import InputError, ToolError
from compress.loaders.importing import first_line
from compress.loaders.options import LoadOptions
from compress.loaders.torch_modules import capture, check_module_size
from compress.loaders.weights import class_count, load_weights, read_weights
from compress.model.model import Model
from compress.model.spec import Preprocessing, parse_size
from compress.support.documents import validate


def load_timm(name: str, options: LoadOptions) -> Model:
    label = f"timm:{name}"
    try:
        import timm
    except ImportError as error:
        raise InputError(f"{label}: needs timm; install it with: pip install timm") from error
    name = name.removeprefix("timm/")
    known = [*timm.list_models(), *timm.list_pretrained()]
    if name not in known:
        raise _unknown(label, name, known)
    if options.weights is None and not getattr(timm.get_pretrained_cfg(name), "has_weights", False):
        raise InputError(f"{label}: has no pretrained weights; give yours with --weights")
    module = _build(partial(timm.create_model, name), {"pretrained": True}, options, label)
    return capture_timm(module, options, label)


def capture_timm(module: Any, options: LoadOptions, label: object) -> Model:
    """For any module that timm made, which carries its settings with it."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    settings = module.pretrained_cfg
    resize = "stretch" if settings.get("crop_mode") == "squash" else "center_crop"
    preprocessing = _preprocessing(resize, settings["interpolation"], settings["crop_pct"], settings, label)
    classes = tuple(settings.get("label_names") or ())
    if not classes and (subset := infer_imagenet_subset(settings)):
        classes = imagenet_names() if subset == "imagenet-1k" else tuple(ImageNetInfo(subset).label_names())
    return capture(module, options, label, parse_size(settings["input_size"][1:]), preprocessing, classes)


def load_torchvision(name: str, options: LoadOptions) -> Model:
    """NAME may choose its weights, as in resnet50.IMAGENET1K_V1."""
    from torchvision import models

    label = f"torchvision:{name}"
    name, _, tag = name.partition(".")
    if name not in models.list_models(models):
        if name in models.list_models():
            raise InputError(f"{label}: is not a classifier; only torchvision's classifiers are supported")
        raise _unknown(label, name, models.list_models(models))
    choices = models.get_model_weights(name).__members__
    if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
        raise InputError(f"{label}: has no such weights; there are {', '.join(choices)}")
    module = _build(partial(models.get_model, name), {"weights": weights}, options, label)
    steps = weights.transforms()
    fraction = steps.crop_size[0] / steps.resize_size[0]
    preprocessing = _preprocessing("center_crop", steps.interpolation.value, fraction, vars(steps), label)
    return capture(module, options, label, parse_size(steps.crop_size[0]), preprocessing, imagenet_names())


def _build(create: Callable[..., nn.Module], pretrained: dict[str, Any], options: LoadOptions, label: str) -> nn.Module:
    """Pretrained or with the user's weights, never with random ones."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):  # torch announces downloads on stdout
        outline = None
        with suppress(NotImplementedError, RuntimeError), torch.device("meta"):  # a few need real numbers to build
            outline = create()
        outline = create() if outline is None else outline
        check_module_size(outline, label)
        if options.weights is not None:
            path = Path(options.weights)
            state = read_weights(path)
            module = create(num_classes=class_count(outline, state, path))
            load_weights(module, state, path)
            return module
        try:
            return create(**pretrained)
        except Exception as error:  # each hub client has its own errors
            raise ToolError(
                f"{label}: its weights could not be downloaded ({first_line(error)}); give a copy with --weights"
            ) from error


def _preprocessing(resize: str, interpolation: str, fraction: float, scaling: Any, label: object) -> Preprocessing:
    mean, std = ([round(255 * value, 6) for value in scaling[key]] for key in ("mean", "std"))
    settings = {"resize": resize, "interpolation": f"{interpolation}_antialiased", "crop_fraction": fraction}
    return validate(Preprocessing, {**settings, "mean": mean, "std": std}, label)


def _unknown(label: str, name: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(name, list(known))
    return InputError(f"{label}: no such model" + (f"; the closest are {', '.join(close)}" if close else ""))
