"""Drives the upstream packages. It swaps releases in and out of `sys.modules`, so give it a process of its own."""

import importlib
import importlib.util
import os
import pickle
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import torch
import yaml
from torch import nn

from tests.oracles import releases

CLASSES = ["leaf", "spot", "blight"]
INPUT_SIZE = (128, 192)
_PACKAGES = ("models", "utils", "yolov5", "yolov5processor", "yolov7", "ultralytics")


def load_checkpoint(path):
    """Upstream's own model for a YOLOv5 or Ultralytics file, in FP32 and evaluation mode. This runs the pickle."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false")
    if b"ultralytics.nn" not in Path(path).read_bytes():
        importlib.import_module("yolov5.models.yolo")
        _use_repository_paths("yolov5")
    checkpoint = torch.load(path, map_location="cpu", weights_only=False)
    model = (checkpoint.get("ema") or checkpoint["model"]).float().eval()
    for module in model.modules():
        if isinstance(module, nn.Upsample):
            module.recompute_scale_factor = None  # newer than the file
        if type(module).__name__ == "GhostBottleneck" and not hasattr(module, "shortcut"):
            module.shortcut = nn.Identity()  # plate-yolov8n-ghost.pt: its author's code adds the input directly
    head = model.model[-1]
    if hasattr(head, "na"):  # drop the grids that were cached for another size, by another release
        del head.anchor_grid
        head.grid, head.anchor_grid = [torch.empty(0)] * head.nl, [torch.empty(0)] * head.nl
    return model


def _use_repository_paths(package):
    """The training repositories pickle `models.yolo.Model`, where the packages have `yolov5.models.yolo.Model`."""
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{package}.models"):
            sys.modules[name.removeprefix(f"{package}.")] = module


def _switch_to(release):
    for name in [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]:
        del sys.modules[name]
    package = releases.package_name(release)
    spec = PathFinder.find_spec(package, [str(releases.import_folder(release))])
    sys.modules[package] = importlib.util.module_from_spec(spec)
    if package == "ultralytics":  # the others' __init__ only pulls in their command lines
        spec.loader.exec_module(sys.modules[package])


def _build(family):
    package = releases.package_name(family.release)
    config = family.config
    if isinstance(config, str):
        file = next(Path(sys.modules[package].__path__[0]).rglob(config))
        depth, width, _ = family.scale
        config = yaml.safe_load(file.read_text(encoding="utf-8"))
        config |= {"depth_multiple": depth, "width_multiple": width, "scales": {"n": family.scale}, "scale": "n"}
    config = {**config, "nc": family.classes}
    names = [*CLASSES, *map(str, range(len(CLASSES), family.classes))]
    if package == "ultralytics":
        model = importlib.import_module("ultralytics.nn.tasks").DetectionModel(config, verbose=False)
        model.names = dict(enumerate(names))
        return model
    with torch.no_grad():  # old releases write into their parameters
        model = importlib.import_module(f"{package}.models.yolo").Model(config)
    model.names = names
    _use_repository_paths(package)
    for module in model.modules():
        type(module).__module__ = type(module).__module__.removeprefix(f"{package}.")
    return model


def _pictures(count, size):
    """Blobs of every scale, so that the deep layers also see differences."""
    noise = (torch.rand(count, 3, size[0] // cell, size[1] // cell) for cell in (1, 4, 16, 32))
    return sum(nn.functional.interpolate(layer, size) for layer in noise) / 4


def _randomise(model):
    """Statistics measured on pictures keep the signal alive through every layer; then they are disturbed."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.weight.uniform_(0.4, 0.9)
        norm.bias.normal_(0.2, 0.3)
    for name, parameter in model.named_parameters():
        if name.endswith("implicit"):
            parameter.add_(0.3 * torch.randn_like(parameter))
    for name, module in model.named_modules():
        if isinstance(module, nn.Conv2d) and "dfl" not in name:
            nn.init.kaiming_normal_(module.weight)
    model.train()(_pictures(3, INPUT_SIZE))
    for norm in norms:
        norm.running_mean.add_(0.05 * norm.running_var.sqrt() * torch.randn_like(norm.running_mean))
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(0.9, 1.3))
    head = model.model[-1]
    if hasattr(head, "na"):  # as the anchor search does in training, which leaves the YAML's anchors stale
        head.anchors.mul_(0.75)
        if torch.is_tensor(head.anchor_grid):
            head.anchor_grid.mul_(0.75)
    model.eval()


def _as_first_release(model):
    """Release 1.0 is in no package. It has LeakyReLU, and the last convolutions are layers before the head."""
    for module in list(model.modules()):
        if isinstance(getattr(module, "act", None), nn.Hardswish):
            module.act = nn.LeakyReLU(0.1)
    *layers, head = model.model
    for conv, source in zip(head.m, head.f, strict=True):
        conv.f, conv.i = source, len(layers)
        layers.append(conv)
    head.f, head.i = [conv.i for conv in head.m], len(layers)
    model.model, model.save = nn.Sequential(*layers, head), list(range(len(layers)))
    del head.m
    type(head).m = [nn.Identity()] * head.nl  # for the forward of 3.0; a class attribute is not pickled


def _record(model, size, file):
    """Raw maps in the order and shape of compress's heads, and decoded rows of (x, y, width, height, scores...)."""
    images, head = _pictures(1, size), model.model[-1]
    decoded, maps = model(images)
    if hasattr(head, "na"):
        raw = [level[0].permute(0, 3, 1, 2).flatten(0, 1) for level in maps]
        decoded = torch.cat([decoded[0, :, :4], decoded[0, :, 4:5] * decoded[0, :, 5:]], 1).T
    elif isinstance(maps, dict):
        maps = maps.get("one2many") or maps.get("one2one") or maps
        grids = [level.shape[2:] for level in maps["feats"]]
        levels = [maps[key][0].split([grid.numel() for grid in grids], 1) for key in ("boxes", "scores")]
        raw = [part.unflatten(1, grid) for grid, *parts in zip(grids, *levels, strict=True) for part in parts]
        decoded = head._inference(maps)[0]
        if head.end2end:  # it decodes to corners
            decoded[:4] = torch.cat([(decoded[:2] + decoded[2:4]) / 2, decoded[2:4] - decoded[:2]])
    else:
        raw = [part for level in maps for part in level[0].split([4 * head.reg_max, head.nc])]
        decoded = decoded[0]
    names = [model.names[index] for index in range(head.nc)]
    file.write_bytes(pickle.dumps((images.numpy(), [part.numpy() for part in raw], decoded.numpy(), names)))


def _save_family(family, checkpoint, reference):
    model = _build(family)
    if family.first_release:
        _as_first_release(model)
    if reference:
        _randomise(model)
    if family.fused:
        model.model[-1].end2end = hasattr(model.model[-1], "one2one_cv2")  # fusing then drops the other head
        model.fuse()
    contents = {"epoch": -1, "model": model.half(), "optimizer": None}
    torch.save(contents, checkpoint, _use_new_zipfile_serialization=not family.legacy_file)
    if reference:
        _record(model.float(), INPUT_SIZE, reference)
    if family.first_release:
        del type(model.model[-1]).m


def _forbid_network(event, _):
    # Some releases probe the internet or fetch a font as they are imported.
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("the oracles run offline")


def main(families, checkpoints):
    sys.addaudithook(_forbid_network)
    for checkpoint, size, reference in checkpoints:
        torch.manual_seed(0)
        with torch.no_grad():
            _record(load_checkpoint(checkpoint), size, reference)
    current = None
    for family, checkpoint, reference in sorted(families, key=lambda job: job[0].release):
        if family.release != current:
            _switch_to(current := family.release)
        torch.manual_seed(0)
        with torch.no_grad():
            _save_family(family, checkpoint, reference)


if __name__ == "__main__":
    main(*pickle.load(sys.stdin.buffer))
