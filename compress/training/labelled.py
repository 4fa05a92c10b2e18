"""The loss of any model against a batch's labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.model import MAIN
from compress.model.network import Network
from compress.model.spec import AnchorHead, DistanceHead, Head, LogitsHead, Spec
from compress.training.anchor_loss import anchor_loss
from compress.training.augment import View
from compress.training.distance_loss import distance_loss
from compress.training.hardware import mixed_precision, to_input, training_device
from compress.training.overlap import BOX_LOSSES
from compress.training.recipe import BoxLoss

Truth = tuple[Tensor, Tensor]  # corners in input pixels, and class ids
_LABEL_SMOOTHING = 0.1


def loss_on_views(networks: Mapping[str, Network], views: Sequence[View], spec: Spec, box_loss: BoxLoss) -> Tensor:
    images, head = to_input(np.stack([view.pixels for view in views]), spec.preprocessing), spec.head
    truths = [truth_of(view) for view in views]
    if not isinstance(head, AnchorHead | DistanceHead | LogitsHead):
        from compress.training.two_stage import labelled_loss

        with mixed_precision():
            return labelled_loss(networks, images, truths, spec)
    with mixed_precision():
        outputs = networks[MAIN](images)
    return loss_on_outputs(outputs, truths, head, box_loss)


def truth_of(view: View) -> Truth:
    corners, class_ids = (torch.as_tensor(part, device=training_device()) for part in (view.corners, view.class_ids))
    return corners, class_ids


def loss_on_outputs(
    outputs: Sequence[Tensor], truths: Sequence[Truth], head: Head, box_loss: BoxLoss = "ciou"
) -> Tensor:
    if isinstance(head, AnchorHead):
        return anchor_loss(outputs, truths, head, BOX_LOSSES[box_loss])
    if isinstance(head, DistanceHead):
        return distance_loss(outputs, truths, head, BOX_LOSSES[box_loss])
    return F.cross_entropy(outputs[0].float(), torch.cat([ids for _, ids in truths]), label_smoothing=_LABEL_SMOOTHING)
