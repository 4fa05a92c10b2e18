import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from compress.model.spec import AnchorHead, DistanceHead, Spec
from compress.tasks import task_for
from compress.tasks.preprocess import place
from compress.training.regridding import restate, teacher_size

HEADS = {
    "anchors": AnchorHead(strides=(8,), anchors=(((24, 24),),)),
    "distances": DistanceHead(strides=(8,), bins=1),
    "bins": DistanceHead(strides=(8,), bins=8),
}


def one_object(head, row, column):
    """Maps of 12 x 12 cells, in which one is sure of a box."""
    if isinstance(head, AnchorHead):
        maps = torch.zeros(1, 6, 12, 12)
        maps[0, 4] = -20
        maps[0, :, row, column] = torch.tensor([0.3, -0.4, 0.5, -0.2, 9, 9])
        return [maps]
    classes = torch.full((1, 1, 12, 12), -20.0)
    classes[0, 0, row, column] = 9
    sides = torch.tensor([2, 3, 4, 2])
    distances = sides.float() if head.bins == 1 else 30.0 * torch.eye(head.bins)[sides].flatten()
    return [distances[None, :, None, None].expand(1, -1, 12, 12), classes]


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
@given(row=st.integers(0, 11), column=st.integers(0, 11), side=st.sampled_from([48, 64, 80]))
def test_a_restated_answer_decodes_to_the_same_box_in_the_picture(head, row, column, side):
    teacher = Spec(classes=("a",), input_size=(96, 96), size_multiple=8, head=head)
    student = teacher.resized((side, side), "student")

    def box(spec, outputs):
        [found] = task_for(spec).decode([each[0].numpy() for each in outputs], place((480, 480), spec), 0.5).corners
        return found

    answers = one_object(head, row, column)
    np.testing.assert_allclose(box(student, restate(answers, teacher, student)), box(teacher, answers), atol=0.1)


def test_the_teacher_sees_a_rectangle_at_its_own_scale():
    teacher = Spec(classes=("a",), input_size=(640, 640), size_multiple=32, head=HEADS["anchors"])
    assert teacher_size(teacher.resized((384, 640), ""), teacher) == (384, 640)
    assert teacher_size(teacher.resized((192, 320), ""), teacher) == (384, 640)
