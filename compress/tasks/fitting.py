"""Whether labelled data can score a model."""

from compress.data.classes import align_classes
from compress.data.dataset import Boxes, Dataset
from compress.errors import InputError
from compress.model.spec import Spec


def fit_labels(dataset: Dataset, spec: Spec, model_name: str) -> tuple[Dataset, tuple[int, ...]]:
    """The data with the model's class ids, and the ids of the classes that it covers."""
    if spec.task == "raw":
        raise InputError(f"{model_name}: compress does not know what its outputs mean, so labels cannot score it")
    has_boxes = any(isinstance(sample.truth, Boxes) for sample in (*dataset.train[:1], *dataset.val[:1]))
    if has_boxes != (spec.task == "detect"):
        labels, needs = ("boxes", "a classifier") if has_boxes else ("a class for each picture", "a detector")
        raise InputError(f"{dataset.source}: is labelled with {labels}, but {model_name} is {needs}")
    return align_classes(dataset, spec.classes)
