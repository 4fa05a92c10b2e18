"""The labelled losses of Faster R-CNN and SSD, with torchvision's matching and sampling."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder, SSDMatcher
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_iou, remove_small_boxes, roi_align

from compress.model.model import MAIN
from compress.model.network import Network
from compress.model.spec import DefaultBoxHead, ProposalHead, Size, Spec
from compress.model.stages import REGIONS
from compress.tasks.offsets import OFFSET_SCALES, default_boxes
from compress.tasks.proposals import SAMPLES_A_BIN, anchor_boxes

_Targets = list[dict[str, Tensor]]  # torchvision's: boxes, and labels that count the background as 0
ANCHORS_SAMPLED = 256
REGIONS_SAMPLED = 128  # Fast R-CNN's batch; torchvision's 512 would cost more than a ResNet-18
_NEGATIVES_A_POSITIVE = 3


def labelled_loss(
    networks: Mapping[str, Network], images: Tensor, truths: Sequence[tuple[Tensor, Tensor]], spec: Spec
) -> Tensor:
    """A mean over the batch. Each picture's truth is its corners in input pixels, and their class ids."""
    targets = []
    for corners, class_ids in truths:
        solid = remove_small_boxes(corners, 1e-2)  # the offsets to an empty box are infinite
        boxes, labels = corners[solid].float(), class_ids[solid].long() + 1
        targets.append({"boxes": boxes.to(images.device), "labels": labels.to(images.device)})
    outputs = [output.float() for output in networks[MAIN](images)]
    if isinstance(spec.head, DefaultBoxHead):
        return _default_box_loss(outputs, targets, spec.head, len(spec.classes))
    assert isinstance(spec.head, ProposalHead)
    objectness, offsets, features = outputs
    proposals, loss = _first_stage(objectness, offsets, targets, spec.head, (images.shape[2], images.shape[3]))
    return loss + _second_stage(networks[REGIONS], features, proposals, targets, spec.head)


def _rows(maps: Tensor, columns: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(len(maps), -1, columns)


def _first_stage(
    objectness: Tensor, offsets: Tensor, targets: _Targets, head: ProposalHead, size: Size
) -> tuple[list[Tensor], Tensor]:
    """Each picture's proposals, and their loss."""
    rules = RegionProposalNetwork(
        anchor_generator=None,
        head=None,
        fg_iou_thresh=0.7,
        bg_iou_thresh=0.3,
        batch_size_per_image=ANCHORS_SAMPLED,
        positive_fraction=0.5,
        pre_nms_top_n={"training": head.candidates},
        post_nms_top_n={"training": head.proposals},
        nms_thresh=head.nms_iou,
    )
    pictures = len(targets)
    anchors = [torch.from_numpy(anchor_boxes(head, objectness.shape[2:])).to(objectness.device)] * pictures
    logits, shifts = _rows(objectness, 1).flatten(0, 1), _rows(offsets, 4).flatten(0, 1)
    corners = rules.box_coder.decode(shifts.detach(), anchors).view(pictures, -1, 4)
    proposals, _ = rules.filter_proposals(corners, logits, [size] * pictures, [len(anchors[0])])
    labels, matched = rules.assign_targets_to_anchors(anchors, targets)
    found, placed = rules.compute_loss(logits, shifts, labels, rules.box_coder.encode(matched, anchors))
    return proposals, found + placed


def _second_stage(
    network: Network, features: Tensor, proposals: list[Tensor], targets: _Targets, head: ProposalHead
) -> Tensor:
    rules = RoIHeads(
        box_roi_pool=None,
        box_head=None,
        box_predictor=None,
        fg_iou_thresh=0.5,
        bg_iou_thresh=0.5,
        batch_size_per_image=REGIONS_SAMPLED,
        positive_fraction=0.25,
        bbox_reg_weights=OFFSET_SCALES,
        score_thresh=0,
        nms_thresh=0,
        detections_per_img=0,
    )
    regions, _, labels, wanted = rules.select_training_samples(proposals, targets)
    pooled = roi_align(features, regions, head.pooled, 1 / head.stride, SAMPLES_A_BIN)
    # The network takes any number of regions, as one row.
    logits, offsets = (output[0, :, 0].T.float() for output in network(pooled.flatten(1).T[None, :, None]))
    named, placed = fastrcnn_loss(logits, offsets, labels, wanted)
    return named + placed


def _default_box_loss(outputs: Sequence[Tensor], targets: _Targets, head: DefaultBoxHead, classes: int) -> Tensor:
    """Smooth L1 on the matched boxes; cross-entropy on those, and on the background's hardest."""
    offsets = torch.cat([_rows(maps, 4) for maps in outputs[::2]], 1)
    logits = torch.cat([_rows(maps, 1 + classes) for maps in outputs[1::2]], 1)
    references = torch.from_numpy(default_boxes(head, [maps.shape[2:] for maps in outputs[::2]])).to(logits.device)
    total, matches = (logits.sum() + offsets.sum()) * 0, 0  # has a gradient even where no picture has a box
    for own_offsets, own_logits, target in zip(offsets, logits, targets, strict=True):
        if not len(target["boxes"]):
            continue
        matched = SSDMatcher(0.5)(box_iou(target["boxes"], references))
        positive = matched >= 0
        wanted = BoxCoder(OFFSET_SCALES).encode_single(target["boxes"][matched[positive]], references[positive])
        errors = F.cross_entropy(own_logits, target["labels"][matched.clamp(min=0)] * positive, reduction="none")
        hardest = errors[~positive].sort(descending=True).values[: _NEGATIVES_A_POSITIVE * len(wanted)]
        total = total + F.smooth_l1_loss(own_offsets[positive], wanted, reduction="sum")
        total = total + errors[positive].sum() + hardest.sum()
        matches += len(wanted)
    return total / max(matches, 1)
