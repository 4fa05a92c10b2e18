"""A trained model in the form that the papers count and deploy."""

from dataclasses import replace

from compress.model.branches import merge_branches
from compress.model.fusing import fuse
from compress.model.model import Model


def deployed(model: Model) -> Model:
    return replace(model, graphs={part: merge_branches(graph) for part, graph in fuse(model).graphs.items()})
