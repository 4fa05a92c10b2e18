"""Preprocessing, decoding and metrics, each written once and used by every runtime."""

from compress.model.spec import DefaultBoxHead, EnsembleHead, LogitsHead, ProposalHead, RawHead, Spec
from compress.tasks.base import Task
from compress.tasks.box_fusion import FusedDetect
from compress.tasks.classify import Classify
from compress.tasks.detect import Detect
from compress.tasks.offsets import OffsetDetect
from compress.tasks.raw import Raw


def task_for(spec: Spec) -> Task:
    if isinstance(spec.head, RawHead):
        return Raw()
    if isinstance(spec.head, LogitsHead):
        return Classify(spec.classes)
    if isinstance(spec.head, DefaultBoxHead | ProposalHead):
        return OffsetDetect(spec)
    if isinstance(spec.head, EnsembleHead):
        return FusedDetect(spec.head, spec.classes, [task_for(member.spec) for member in spec.head.members])
    return Detect(spec.head, spec.classes)
