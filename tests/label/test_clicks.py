"""SmartEdit's clicks and boxes. A threshold stands in for the model where the place of the answer is what matters."""

import numpy as np
import pytest
from scipy import ndimage

pytest.importorskip("monailabel")
from monai_semiweak.prompts.clicking import Clicking  # noqa: E402
from monai_semiweak.prompts.sam import PromptModel  # noqa: E402
from tests.label.plugin import Slicer, on_grid, refused  # noqa: E402


@pytest.fixture
def scene(make_scene, tmp_path):
    (tmp_path / "scans").mkdir()
    return make_scene(tmp_path / "scans" / "case1.nii.gz", "las")


@pytest.mark.parametrize("reverses", [True, False])
@pytest.mark.parametrize("way", ["next sample", "session", "upload"])
def test_the_outline_lands_on_the_slice_that_was_clicked(serve, scene, tmp_path, tiny_sam, monkeypatch, reverses, way):
    def bright_piece(self, plane, prompt, colours):
        pieces, _ = ndimage.label(plane[0] > 450)
        return pieces == (pieces[prompt.inside[0]] or -1)

    monkeypatch.setattr(Clicking, "outline", bright_piece)
    slicer = Slicer(serve(scene.path.parent, "liver", "cyst", prompt_model=str(tiny_sam)), tmp_path, reverses=reverses)
    slicer.next_sample("random") if way == "next sample" else slicer.add_data(scene.path)
    if way == "upload":
        slicer.upload()
    liver = on_grid(scene.outlines, slicer.volume) == 1
    click = np.argwhere(liver)[np.argwhere(liver)[:, 2].argmin()].tolist()
    assert slicer.click("liver", [click])["model_labelled"]
    np.testing.assert_array_equal(slicer.labels == 1, liver & (np.arange(liver.shape[2]) == click[2]))
    with refused("No slice is marked as done"):
        slicer.submit()


def test_a_slice_is_encoded_once_and_a_box_bounds_its_outline(serve, scene, tmp_path, tiny_sam, monkeypatch):
    encoded, encode = [], PromptModel.encode
    monkeypatch.setattr(PromptModel, "encode", lambda *given: encoded.append(1) or encode(*given))
    slicer = Slicer(serve(scene.path.parent, "liver", "cyst", prompt_model=str(tiny_sam)), tmp_path)
    slicer.next_sample("random")
    slicer.click("liver", [], roi=[12, 3, 2, 11, 6, 8], index=7)
    assert slicer.labels[3:13, 2:12, 7].sum() == slicer.labels.sum() > 0
    slicer.click("cyst", [[5, 5, 3], [17, 13, 7], [3, 3, 7]], [[8, 7, 7]], roi=[12, 3, 2, 11, 6, 8])
    assert len(encoded) == 1 and not np.delete(slicer.labels, 7, 2).any()

    with refused("inside the box"):  # Slicer has named the view's position, not the slice.
        slicer.click("liver", [], roi=[12, 3, 2, 11, 6, 8], index=12)
    with refused("outside the scan"):
        slicer.click("liver", [[-1, 5, 7]])
    with refused("choose a structure"):
        slicer.click("slice done", [[5, 5, 7]])
    with refused("foreground.0"):
        slicer.click("liver", [["x", 5, 7]])


def test_with_no_weights_in_reach_a_click_gets_the_remedy(serve, scene, tmp_path):
    slicer = Slicer(serve(scene.path.parent, "liver", "cyst"), tmp_path)
    slicer.next_sample("random")
    with refused("give that with --prompt-model"):
        slicer.click("liver", [[5, 5, 7]])
    assert "click" not in Slicer(serve(scene.path.parent, prompt_model="none"), tmp_path).info["models"]
