"""Positions in millimetres, against SimpleITK's own geometry."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from monai_semiweak.data.formats.itk import affine_of
from monai_semiweak.data.positions import parse_position, position_of, slice_at
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

SHAPE = (9, 8, 7)
LAS = Scan(np.zeros((1, *SHAPE)), np.array([[-1.0, 0, 0, 4], [0, 1, 0, -3], [0, 0, 2.5, -10], [0, 0, 0, 1]]))


@pytest.mark.parametrize("seed", range(12))
def test_a_position_lies_on_its_slice_and_leads_back_to_it(seed):
    rng, image = np.random.default_rng(seed), sitk.Image(SHAPE, sitk.sitkUInt8)
    turn = Rotation.random(random_state=seed).as_matrix() if seed % 2 else np.eye(3)[rng.permutation(3)]
    image.SetDirection((turn * rng.choice([-1, 1], 3)).ravel())
    image.SetSpacing(rng.uniform(0.5, 4, 3) * 10.0 ** -(seed % 3))
    image.SetOrigin(rng.uniform(-99, 99, 3))
    scan = Scan(LAS.voxels, affine_of(image))
    for axis, index in ((along, n) for along, size in enumerate(SHAPE) for n in range(size)):
        position = position_of(scan, axis, index)
        place = np.multiply(image.GetOrigin(), (-1, -1, 1))
        for coordinate, mm in parse_position(position).items():
            place[coordinate] = mm
        assert image.TransformPhysicalPointToIndex(place * (-1, -1, 1))[axis] == index == slice_at(scan, axis, position)


@pytest.mark.parametrize("text", ["S -2.5", "S: -2.5000mm", "i 2,5 mm", "S \N{MINUS SIGN}3", "(L 1.0, A 2.0, I 2.5)"])
def test_a_position_is_taken_as_slicer_shows_it(text):
    assert position_of(LAS, 2, 3) == "S -2.5 mm"
    assert slice_at(LAS, 2, text) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [("S 40", "run from S -10.0 mm to S 5.0 mm"), ("R 1", "no slice along k"), ("S 1 I 2 A 3", "no position")]
    + [("S 1 cm", "no position"), ("2.5 mm", "no position")],
)
def test_what_names_no_slice_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        slice_at(LAS, 2, text)


def test_one_coordinate_cannot_name_a_tilted_slice():
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("x", 20, degrees=True).as_matrix()
    with pytest.raises(InputError, match="tilted"):
        slice_at(Scan(LAS.voxels, tilt @ LAS.affine), 2, "S 0")
