"""What counts as annotation in a submission. None of this needs MONAI Label."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan, write_labels
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.errors import InputError
from monai_semiweak.label.desk import Desk
from monai_semiweak.label.earlier import Earlier
from monai_semiweak.label.marks import on_slices, read_marked
from monai_semiweak.label.workspace import Workspace

CLASSES = Classes(("background", "liver", "cyst"), (0, 1, 2))
UNANNOTATED = 3


@pytest.fixture
def scene(make_scene, tmp_path):
    return make_scene(tmp_path / "a.nii.gz", "oblique")


def marked(scene, labels, *order, classes=CLASSES):
    return read_marked(*scene.export(labels, *order), read_scan([scene.path]), classes).labels


def test_only_dabbed_slices_count_and_an_empty_one_is_background(scene):
    labels = marked(scene, scene.painted([6, 7, 15], elsewhere=2))
    assert np.flatnonzero((labels != UNANNOTATED).any((0, 1))).tolist() == [6, 7, 15]
    np.testing.assert_array_equal(labels[2:, :, [6, 7, 15]], scene.truth[2:, :, [6, 7, 15]])
    assert not scene.truth[..., 15].any()
    assert (labels[:2, :2, 6] == UNANNOTATED).all()  # the dab may have covered a structure


@pytest.mark.parametrize("axis", range(3))
def test_a_dab_shows_its_own_axis(scene, axis):
    painted = scene.truth.copy()
    np.moveaxis(painted, axis, 0)[7, :2, :2] = 3
    counted = np.moveaxis(marked(scene, painted) != UNANNOTATED, axis, 0)
    assert counted[7].sum() == counted.sum() == counted[7].size - 4


def test_a_volume_that_is_done_counts_throughout(scene):
    painted = scene.truth.copy()
    painted[0, 0, 0] = 4
    np.testing.assert_array_equal(marked(scene, painted), np.minimum(painted, UNANNOTATED))


def test_segments_go_by_name_whatever_their_order(scene):
    painted = scene.painted([7])
    path, params = scene.export(painted, ("slice done", "cyst", "unused", "liver"))
    params["label_info"][1]["name"] = " Cyst"
    np.testing.assert_array_equal(
        read_marked(path, params, read_scan([scene.path]), CLASSES).labels, marked(scene, painted)
    )


def test_a_slicer_segmentation_names_its_own_segments(scene, tmp_path):
    scan, painted = read_scan([scene.path]), scene.painted([7], elsewhere=1)
    segments = Classes(("background", *scene.segments), (0, 4, 3, 2, 1))
    path = write_labels(painted, scan, tmp_path / "label", segments, seg_nrrd=True)
    np.testing.assert_array_equal(read_marked(path, {}, scan, CLASSES).labels, marked(scene, painted))


def test_without_a_background_class_what_is_not_painted_is_unannotated(scene):
    labels = marked(scene, scene.painted([7]), classes=Classes(("liver", "cyst"), (0, 1), background=False))
    np.testing.assert_array_equal(labels[..., 7], np.array([2, 0, 1])[scene.truth[..., 7]])


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        (np.s_[:0], 3, "No slice is marked as done"),
        (np.s_[:2, :2, 6:8], 3, "spans several slices"),
        (([0, 0, 1, 1], [0, 1, 0, 1], [6, 6, 7, 7]), 3, "spans several slices"),  # painted in a tilted view
        (np.s_[0, :3, 6], 3, "too small"),
        (np.s_[:, :, 6], 3, "hides much of the slice at R .* A .* S .* mm"),
        (np.s_[:], 4, "hides much"),
    ],
)
def test_unclear_marks_are_refused(scene, where, value, message):
    painted = scene.truth.copy()
    painted[where] = value
    with pytest.raises(InputError, match=message):
        marked(scene, painted)


@pytest.mark.parametrize(
    ("names", "message"),
    [(None, "does not name"), (["liver"], "value 2"), (["liver", "Segment_1", "slice done"], "'Segment_1' is none of")],
)
def test_unnamed_values_are_refused(scene, names, message):
    path, _ = scene.export(scene.painted([7]))
    with pytest.raises(InputError, match=message):
        read_marked(path, {"label_info": names and [{"name": n} for n in names]}, read_scan([scene.path]), CLASSES)


def test_submissions_add_up_and_the_later_wins(scene, tmp_path):
    workspace = Workspace(tmp_path / "work")
    workspace.open(["liver", "cyst"])
    mistaken = scene.painted([4, 7])
    mistaken[20:, :, 7] = 1
    sent = [scene.export(labels) for labels in (mistaken, scene.painted([7, 9], elsewhere=1))]
    for path, params in sent:
        Desk(tmp_path, workspace).submit("", "a", path, params)
    _, annotation = open_dataset(workspace.root).cases[0].load()
    assert np.flatnonzero(annotation.drawn.any((0, 1))).tolist() == [4, 7, 9]
    np.testing.assert_array_equal(annotation.index[annotation.drawn], scene.truth[annotation.drawn])
    kept = sorted(workspace.root.glob("submissions/a/*/label.nii.gz"))
    assert [path.read_bytes() for path in kept] == [path.read_bytes() for path, _ in sent]


@pytest.mark.parametrize("seed", range(8))
def test_what_is_shown_and_sent_back_marks_the_same_slices_and_changes_nothing(scene, seed):
    rng, scan = np.random.default_rng(seed), read_scan([scene.path])
    slices = {(2, int(k)) for k in rng.choice(16, 2 * seed + 1, replace=False)} | (
        {(0, 9), (1, 0)} if seed < 3 else set()
    )
    labels = np.where(on_slices(scan.shape, slices) & (rng.random(scan.shape) > 0.02), scene.truth, UNANNOTATED)
    earlier = Earlier(scan, labels, CLASSES)
    sent = read_marked(*scene.export(earlier.shown()), scan, CLASSES)
    assert sent.slices == earlier.slices == slices
    assert (earlier.news(sent)[0] == UNANNOTATED).all()


def test_a_picture_is_annotated_where_slicer_shows_it(tmp_path):
    Image.fromarray(np.arange(120, dtype=np.uint8).reshape(10, 12)).save(tmp_path / "a.png", dpi=(300, 300))
    painted = np.zeros((1, 10, 12), np.uint8)
    painted[0, 2:4, 7:11], painted[0, 9, 0] = 1, 2
    label = sitk.GetImageFromArray(painted)
    label.SetSpacing((25.4 / 300, 25.4 / 300, 1))
    sitk.WriteImage(label, tmp_path / ".label.nii.gz")
    workspace = Workspace(tmp_path / "work")
    workspace.open(["cell"])
    names = {"label_info": [{"name": "cell"}, {"name": "slice done"}]}
    Desk(tmp_path, workspace).submit("", "a", tmp_path / ".label.nii.gz", names)
    _, annotation = open_dataset(workspace.root).cases[0].load()
    np.testing.assert_array_equal(annotation.index, painted.T)


@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_photograph_that_the_first_release_showed_as_stored_keeps_its_outlines(tmp_path, orientation):
    pixels, exif = np.full((24, 24), 40, np.uint8), Image.Exif()
    pixels[:8, 8:16], exif[274] = 200, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, dpi=(72, 72), quality=100)
    workspace = Workspace(tmp_path / "work")
    workspace.open(["lesion"])
    workspace.annotation_file("a").parent.mkdir(parents=True)
    sitk.WriteImage(sitk.GetImageFromArray((pixels[None] > 120).astype(np.int8)), workspace.annotation_file("a"))
    scan, earlier = Desk(tmp_path, workspace).load("a")
    np.testing.assert_array_equal(earlier.labels, scan.voxels[0] > 120)


def test_classes_are_fixed_on_first_use(tmp_path):
    for names, message in ([], "name the structures"), (["a b", "A_b"], "twice"), (["Slice done"], "own segments"):
        with pytest.raises(InputError, match=message):
            Workspace(tmp_path).open(names)
    Workspace(tmp_path).open(["Background", "liver", "cyst"])
    for names in [], ["cyst", "liver"]:
        again = Workspace(tmp_path)
        again.open(names)
        assert again.classes == CLASSES
    with pytest.raises(InputError, match="holds annotation for background, liver, cyst"):
        Workspace(tmp_path).open(["liver", "cyst", "vein"])
