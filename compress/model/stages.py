"""A two-stage detector's graphs, each as a model of its own that any tool for one network can take."""

from compress.model.model import MAIN, Model
from compress.model.spec import REGION_PLANES, Preprocessing, ProposalHead, RawHead, Spec

REGIONS = "regions"  # the graph that classifies and refines the pooled proposals


def stage_specs(spec: Spec) -> dict[str, Spec]:
    """A spec for each graph, in running order. On its own, a stage's outputs mean nothing."""
    head = spec.head
    if not isinstance(head, ProposalHead):
        return {MAIN: spec}
    regions = Spec(
        classes=(),
        input_size=(head.pooled * head.proposals // REGION_PLANES, head.pooled * head.channels),
        size_multiple=None,
        preprocessing=Preprocessing(resize="stretch"),  # lets a picture stand in for regions in checks and timings
        head=RawHead(),
    )
    return {MAIN: spec.undecoded(), REGIONS: regions}


def split_stages(model: Model) -> dict[str, Model]:
    if not isinstance(model.spec.head, ProposalHead):
        return {MAIN: model}
    return {part: Model.of(model.graphs[part], spec) for part, spec in stage_specs(model.spec).items()}
