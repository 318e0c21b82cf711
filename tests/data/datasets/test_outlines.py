import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.manifest.outlines import cut_off_block, only_strokes

X, Y, Z = np.indices((48, 48, 40))
ORGAN = ((X - 24) / 11) ** 2 + ((Y - 24) / 9) ** 2 + ((Z - 20) / 18) ** 2 < 1
BLOCK = ORGAN & (Z >= 13) & (Z < 28)
STROKES = (np.abs(X - 24) < 8) & (np.round(24 + np.sin(X / 2)) == Y) & (Z >= 14) & (Z < 26)


def show(folder, structure):
    folder.image = (100 * structure + np.random.default_rng(0).normal(0, 10, structure.shape)).astype(np.float32)
    return folder


def test_a_block_of_slices_is_refused_only_if_the_structure_goes_on(folder):
    mask = BLOCK.astype(np.uint8)
    assert '"slices": {"k": "painted"}' in show(folder, ORGAN).nnunet({"a": mask}).refusal()
    index = folder.nnunet({}, slices={"k": "painted"}).annotations()["a"].index
    assert np.array_equal(index, np.where(BLOCK.any((0, 1)), mask, 3))
    assert np.array_equal(folder.nnunet({}, slices="all").annotations()["a"].index, mask)
    assert np.array_equal(show(folder, BLOCK).nnunet({"a": mask}).annotations()["a"].index, mask)


@pytest.mark.parametrize("slices", [{}, {"slices": "painted"}])
def test_scribbles_given_as_a_mask_are_refused(folder, slices):
    assert "scribbles" in show(folder, ORGAN).nnunet({"a": STROKES.astype(np.uint8)}, **slices).refusal()


def test_a_structure_as_thin_as_a_stroke_passes_where_the_image_shows_it(folder):
    show(folder, STROKES).nnunet({"a": STROKES[..., 20:21].astype(np.uint8)})
    folder.volume("imagesTr/a_0000.nii.gz", folder.image[..., 20:21])
    assert np.array_equal(folder.annotations()["a"].index, STROKES[..., 20:21])


def test_real_masks_pass_and_real_scribbles_do_not(shared_data):
    for path in sorted((shared_data / "acdc" / "labelsTr").iterdir())[2:8]:
        scan = read_scan([shared_data / "acdc" / "imagesTr" / path.name.replace(".nii", "_0000.nii")])
        dense, strokes = (
            nib.load(path.parents[1] / kind / path.name).get_fdata() for kind in ("labelsTr", "scribblesTr")
        )
        assert only_strokes((strokes > 0) & (strokes < 4), scan)
        for mask in dense > 0, dense == 1, dense == 2:
            assert not only_strokes(mask, scan) and not cut_off_block(mask, scan)
