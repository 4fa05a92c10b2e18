"""Models of several networks: listing the networks, and joining their runtimes into one."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from compress.errors import InputError
from compress.formats.ensemble import Ensemble
from compress.formats.exported import ExportedModel
from compress.loaders.options import AnyModel
from compress.model.graph import Array
from compress.model.model import Model
from compress.model.spec import REGION_PLANES, ProposalHead, Spec
from compress.model.stages import REGIONS, split_stages, stage_specs

Runtime = Callable[[Array], list[Array]]
OneNetwork = Model | ExportedModel


def networks_of(model: AnyModel) -> list[OneNetwork]:
    """Each network as a model of its own, in running order. An ordinary model is its one network."""
    if isinstance(model, Ensemble):
        return [network for member in model.members for network in networks_of(member)]
    if isinstance(model, Model):
        return list(split_stages(model).values())
    if not isinstance(model.spec.head, ProposalHead):
        return [model]
    if model.second_stage is None:
        raise InputError(f"{model.path}: is only the first stage of a two-stage detector; give its output folder")
    return [replace(model, spec=model.spec.undecoded(), second_stage=None), model.second_stage]


def join_runtimes(model: AnyModel, start: Callable[[OneNetwork], Runtime]) -> Runtime:
    """The whole model's runtime, from a way to start one network."""
    if isinstance(model, Ensemble):
        return _side_by_side([join_runtimes(member, start) for member in model.members], model)
    runtimes = [start(network) for network in networks_of(model)]
    return runtimes[0] if len(runtimes) == 1 else _in_two_stages(runtimes[0], runtimes[1], model.spec)


def _side_by_side(runtimes: list[Runtime], ensemble: Ensemble) -> Runtime:
    """Takes the members' inputs end to end, as `prepare` gives them, and gives their outputs in one list."""
    shapes = [(3, *member.spec.input_size) for member in ensemble.members]
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def run(pixels: Array) -> list[Array]:
        members = zip(runtimes, np.split(pixels, ends[:-1]), shapes, strict=True)
        return [output for runtime, own, shape in members for output in runtime(own.reshape(shape))]

    return run


def _in_two_stages(first: Runtime, second: Runtime, spec: Spec) -> Runtime:
    """Gives a row for each proposal: its corners, its logits, and its offsets by class."""
    from compress.tasks.proposals import pool_regions, propose  # the tasks would add to every model's RAM

    head, shape = spec.head, (REGION_PLANES, *stage_specs(spec)[REGIONS].input_size)
    assert isinstance(head, ProposalHead)

    def run(pixels: Array) -> list[Array]:
        objectness, shifts, features = first(pixels)
        corners = propose(objectness, shifts, head, spec.input_size)
        outputs = second(pool_regions(features, corners, head).reshape(shape))
        logits, offsets = (output.reshape(-1, head.proposals).T[: len(corners)] for output in outputs)
        return [corners, logits, offsets.reshape(*logits.shape, 4)]

    return run
