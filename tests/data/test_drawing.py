import base64
import io
import itertools

import nibabel as nib
import numpy as np
import pytest
from PIL import Image, ImageColor

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.drawing import Overlay, View, legend
from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.scan import Scan

CLASSES = Classes(("background", "liver", "spleen"), (0, 1, 2))


def opened(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA"))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
def test_the_patients_right_front_is_at_the_top_left_however_the_file_is_stored(order, signs):
    labels = np.zeros((20, 10, 4), np.uint8)
    labels[-4:, -2:] = 1
    stored = nib.Nifti1Image(labels, np.diag([1, 2, 8, 1])).as_reoriented(np.transpose([order, signs]))
    labels = np.asarray(stored.dataobj)
    scan = Scan(100 * labels[None], stored.affine)
    overlay = Overlay.draw(scan, labels, CLASSES, View.of(scan), 1)
    expected = np.zeros((20, 20), bool)
    expected[:4, :4] = True
    assert np.array_equal(opened(overlay.tint)[..., 3] > 0, expected)
    assert np.array_equal(opened(overlay.image)[..., 0] > 128, expected)
    assert tuple(opened(overlay.tint)[0, 0, :3]) == ImageColor.getrgb(legend(CLASSES)["liver"])


def test_a_colour_picture_is_shown_as_it_is(tmp_path):
    pixels = np.full((32, 48, 3), 40, np.uint8)
    pixels[:16, :16] = 200, 60, 30
    Image.fromarray(pixels).save(tmp_path / "a.png")
    scan = read_scan([tmp_path / "a.png"])
    overlay = Overlay.draw(scan, np.zeros(scan.shape, np.uint8), CLASSES, View.of(scan), 0)
    assert np.abs(opened(overlay.image)[..., :3] - pixels.astype(int)).mean() < 5
    assert not overlay.caption
