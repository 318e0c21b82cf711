import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from monai_semiweak.transforms import weak_annotation as weak


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor, MetaTensor])
def test_dictionary_transforms_add_each_kind(dims, kind):
    mask = np.zeros((1, *[12] * dims), np.float32)
    mask[(0, *[slice(2, 7)] * dims)] = 1.9999
    twins = weak.MaskToBoxesd, weak.MaskToPointsd, weak.MaskToImageLabelsd, weak.MaskToScribblesd
    data = Compose([twin("label", 3) for twin in twins])({"label": kind(mask)})
    assert data["label_boxes"].tolist() == [[2] * dims + [7] * dims]
    assert data["label_points"].tolist() == [[4] * dims]
    assert data["label_box_classes"].tolist() == data["label_point_classes"].tolist() == [2]
    assert data["label_present"].tolist() == [0, 1]
    strokes = data["label_scribbles"]
    assert type(strokes) is type(data["label"]) and strokes.shape == mask.shape
    assert np.unique(strokes).tolist() == [0, 2, 3]


def test_an_empty_mask_gives_no_boxes_and_a_one_hot_mask_is_refused():
    boxes, classes = weak.MaskToBoxes(2)(torch.zeros(1, 4, 4, 4))
    assert boxes.shape == (0, 6) and classes.shape == (0,)
    with pytest.raises(ValueError, match="label map"):
        weak.MaskToPoints(2)(torch.zeros(2, 4, 4))
