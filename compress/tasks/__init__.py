"""Preprocessing, decoding and metrics, each written once and used by every runtime."""

from compress.model.spec import LogitsHead, RawHead, Spec
from compress.tasks.base import Task
from compress.tasks.classify import Classify
from compress.tasks.detect import Detect
from compress.tasks.raw import Raw


def task_for(spec: Spec) -> Task:
    if isinstance(spec.head, RawHead):
        return Raw()
    if isinstance(spec.head, LogitsHead):
        return Classify(spec.classes)
    return Detect(spec.head, spec.classes)
