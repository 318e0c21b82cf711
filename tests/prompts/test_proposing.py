import numpy as np
import pytest
import torch

from monai_semiweak.annotations import AnnotationBuilder, Region, derive
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.pretrained import SAM2
from monai_semiweak.prompts.clicking import Clicking
from monai_semiweak.prompts.outlines import Outlines
from monai_semiweak.prompts.proposing import Allowance, propose
from monai_semiweak.prompts.sam import Prompt, PromptModel


def test_the_real_model_finds_a_known_shape_from_a_box_and_from_a_click(online):
    """On a sagittal slice that is larger than the model's side, and not square."""
    j, k = np.indices((700, 400))
    shape = (np.hypot(j - 480, k - 120) < 70) & (j - 480 < 2 * (k - 80))
    voxels = np.zeros((1, 3, *shape.shape), np.float32)
    voxels[0, 1] = np.random.default_rng(0).normal(100 + 80 * shape, 8)
    ((_, box),), ((_, point),) = derive.boxes(shape, [1]), derive.points(shape, [1])
    builder = AnnotationBuilder(voxels.shape[1:], 3).boxes([(1, Region((1, *box.start), (2, *box.stop)))])
    annotation = builder.points([(2, (1, *point))]).build()
    case = Case("a", lambda: (Scan(voxels, np.diag([5.0, 1, 1, 1])), annotation), "a")
    found = propose(PromptModel(online(SAM2)), {case: {1, 2}}, Allowance(9, False))["a"]
    assert [one.is_box for one in found] == [True, False]
    assert all(one.outlines[0].dice(shape) > 0.95 for one in found)


def test_clicks_on_two_structures_do_not_give_what_holds_both():
    rows, columns = np.indices((60, 60))
    left, right, body = (np.hypot(rows - 30, columns - at) < size for at, size in ((15, 5), (45, 5), (30, 25)))

    class Model:
        def encode(self, picture):
            return None

        def masks(self, encoded, prompt):
            mask = next(one for one in (left, right, body) if all(one[*pixel] for pixel in prompt.inside))
            return torch.tensor(mask)[None] * 20.0 - 10, torch.ones(1)

    mask = Clicking(Model()).outline(np.ones((1, 60, 60)), Prompt(inside=[(30, 15), (30, 45), (31, 45)]))
    np.testing.assert_array_equal(mask, left | right)


def test_a_small_allowance_is_shared_among_cases_and_reaches_a_rare_class(tiny_sam):
    def case(number):
        boxes = [(1 + ((number, k) == (3, 7)), Region((2, 2, k), (9, 9, k + 1))) for k in range(8)]
        annotation = AnnotationBuilder((12, 12, 8), 3).boxes(boxes).build()
        return Case(str(number), lambda: (Scan(np.ones((1, 12, 12, 8)), np.eye(4)), annotation), "")

    shown = {case(number): {1, 2} if number == 3 else {1} for number in range(4)}
    found = propose(PromptModel(tiny_sam), shown, Allowance(5, False))
    outlines = Outlines((1, 2), found)
    assert len(found) == 4 and len(outlines.all) <= 6 and set(outlines.reach) == {1, 2}


@pytest.mark.parametrize("damaged", ["config.json", "model.safetensors"])
def test_a_folder_with_another_model_is_refused(tiny_sam, tmp_path, damaged):
    for name in "config.json", "model.safetensors":
        (tmp_path / name).write_bytes(b"{}" if name == damaged else (tiny_sam / name).read_bytes())
    with pytest.raises(InputError, match="no whole SAM 2 model"):
        PromptModel(tmp_path)
