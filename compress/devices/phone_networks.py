"""What the phone's runner makes of a model. It times one network at a time, and decodes only YOLOs and classifiers."""

from collections.abc import Iterator
from dataclasses import replace

from compress.devices.measurement import Measurement, in_sequence
from compress.formats.ensemble import Ensemble
from compress.loaders.options import AnyModel
from compress.model.spec import DefaultBoxHead, ProposalHead, Spec

_NOT_COUNTED = {
    "ensemble": "the steps between its networks, and the fusion of their boxes",
    "proposals": "the proposal step between its networks, and the decoding after them",
    "default_boxes": "the decoding of its boxes",
}


def runner_spec(spec: Spec) -> Spec:
    return spec.undecoded() if isinstance(spec.head, DefaultBoxHead) else spec


def whole_measurement(model: AnyModel, networks: Iterator[Measurement]) -> Measurement:
    """Takes the measurements of this model's networks from the front of `networks`."""
    return replace(in_sequence(_own(model, networks)), not_counted=_NOT_COUNTED.get(model.spec.head.kind))


def _own(model: AnyModel, networks: Iterator[Measurement]) -> list[Measurement]:
    if isinstance(model, Ensemble):
        return [part for member in model.members for part in _own(member, networks)]
    if isinstance(model.spec.head, ProposalHead):  # its second stage prepares a picture only to have an input
        return [next(networks), replace(next(networks), preprocess_ms=0.0)]
    return [next(networks)]
