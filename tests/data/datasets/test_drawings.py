"""COCO, labelme, Slicer's markups and RTSTRUCT. matplotlib says independently what a polygon holds."""

import base64
import io

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from matplotlib.path import Path as Outline
from PIL import Image

from monai_semiweak.annotations import Kind, Region
from monai_semiweak.data.formats.polygons import fill_polygon
from monai_semiweak.engine.evaluation import evaluate

SHAPE = (40, 30)
TRIANGLE = [[4, 3], [30, 5], [12, 24]]
BLOCK = np.zeros(SHAPE, bool)
BLOCK[10:20, 6:14] = True
# Column by column, as COCO counts.
RUNS = [10 * 30 + 6, *[8, 22] * 9, 8, 16 + 20 * 30]


def inside(corners, shape=SHAPE, margin=0.0):
    centres = np.indices(shape).reshape(2, -1).T + 0.5
    return Outline([*corners, corners[0]], closed=True).contains_points(centres, radius=margin).reshape(shape)


def fills(found, corners):
    """Apart from pixels whose centres are on the outline."""
    wider, narrower = inside(corners, margin=0.7), inside(corners, margin=-0.7)
    return not ((found != wider) & (found != narrower)).any()


@pytest.fixture
def picture(folder):
    pixels = np.random.default_rng(0).integers(0, 255, SHAPE[::-1], np.uint8)
    Image.fromarray(pixels).save(folder.file("a.png"))
    return folder


def coco(folder, *objects, size=SHAPE, **settings):
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": size[0], "height": size[1]}],
        "categories": [{"id": 0, "name": "project"}, {"id": 1, "name": "liver"}, {"id": 2, "name": "tumour"}],
        "annotations": [{"image_id": 1, "category_id": 1} | one for one in objects],
    }
    tables = {"coco": folder.text("coco.json", content)}
    return folder.manifest({"a": {"image": "a.png"}}, tables=tables, **settings)


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_holds_the_pixels_whose_centres_it_encloses(seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9)[:-1] + rng.uniform(0, 0.5, 8)
    corners = (20, 15) + rng.uniform(10, 22, (8, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    found, (key, filled) = np.zeros(SHAPE, bool), fill_polygon(corners, SHAPE)
    found[key] = filled
    assert fills(found, corners.tolist())


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_coco_of_resized_copies_is_scaled_and_says_so(picture, scale):
    size = [int(scale * side) for side in SHAPE]
    found = coco(picture, {"bbox": [scale * n for n in (10, 6, 10, 8)]}, size=size, exhaustive_boxes=True).annotations()
    assert np.array_equal(found["a"].candidates[1, ..., 0], BLOCK)
    assert ("another size" in picture.check().warnings[0]) == (scale != 1)
    coco(picture, {"segmentation": [(scale * np.ravel(TRIANGLE)).tolist()]}, size=size)
    assert fills(picture.annotations()["a"].index[..., 0] == 1, TRIANGLE)


@pytest.mark.parametrize("size", [(30, 40), (20, 20)])
def test_coco_of_turned_or_stretched_copies_is_refused(picture, size):
    assert "cropped, turned or stretched" in coco(picture, {"bbox": [1, 1, 5, 5]}, size=size).refusal()


@pytest.mark.parametrize(
    ("bbox", "region"),
    [([-1, -2, 10, 10], Region((0, 0, 0), (9, 8, 1))), ([32, 20, 9.6, 11], Region((32, 20, 0), (40, 30, 1)))],
)
def test_a_box_over_the_edge_is_clipped(picture, bbox, region):
    assert coco(picture, {"bbox": bbox}).annotations()["a"].presences[0].region == region
    assert "mostly outside" in coco(picture, {"bbox": [-8, 0, 10, 10]}).refusal()


def test_an_roi_and_a_typed_box_over_the_edge_are_clipped(folder):
    roi = {"type": "ROI", "coordinateSystem": "RAS", "center": [27.5, 1.5, 16.25], "size": [8, 12, 200]}
    folder.text("boxes.csv", "case,class,xmin,xmax,ymin,ymax,zmin,zmax\nb,liver,-1,6,6,17,0,16\n")
    folder.manifest(
        {"a": {"markups": folder.text("liver.mrk.json", {"markups": [roi]})}, "b": {}}, tables={"boxes": "boxes.csv"}
    )
    assert {found.presences[0].region for found in folder.annotations().values()} == {Region((0, 6, 0), (7, 18, 16))}


def test_coco_run_lengths_and_boxes_written_as_polygons(picture):
    from pycocotools import mask

    plain = {"size": [30, 40], "counts": RUNS}
    packed = plain | {"counts": mask.frPyObjects(plain, 30, 40)["counts"].decode()}
    for runs in plain, packed:
        assert np.array_equal(coco(picture, {"segmentation": runs}).annotations()["a"].index[..., 0], BLOCK)
    assert "do not fit" in coco(picture, {"segmentation": plain | {"counts": [5, 9999]}}).refusal()
    coco(picture, {"bbox": [10, 6, 10, 8], "segmentation": [[10, 6, 20, 6, 20, 14, 10, 14]]})
    assert picture.annotations()["a"].kinds == {Kind.BOX}


def test_a_coco_file_is_drafted_and_scored_against(picture, tmp_path):
    inner = {"category_id": 2, "segmentation": [[10, 7, 14, 7, 14, 11, 10, 11]]}
    coco(picture, inner, {"segmentation": [np.ravel(TRIANGLE).tolist()], "bbox": [4, 3, 26, 21]})
    picture.file("manifest.yaml").unlink()
    picture.draft()
    index = picture.annotations()["a"].index[..., 0]
    assert picture.open().classes.names == ("background", "liver", "tumour")
    assert (index == 2).sum() == 16 and fills(index > 0, TRIANGLE)
    Image.fromarray(index.T).save(picture.file("../predicted/a.png"))
    assert evaluate(tmp_path / "predicted", picture.path).mean_dice == 1


def labelme(folder, *shapes):
    shapes = [dict(zip(("label", "shape_type", "points", "mask"), shape)) for shape in shapes]
    folder.text("a.json", {"shapes": shapes, "imagePath": "a.png", "imageWidth": 40, "imageHeight": 30})
    folder.file("manifest.yaml").unlink(missing_ok=True)
    folder.draft()
    return folder.annotations()["a"]


def test_labelme_s_outlines(picture):
    assert fills(labelme(picture, ("liver", "polygon", TRIANGLE)).index[..., 0] == 1, TRIANGLE)
    disc = labelme(picture, ("liver", "circle", [[20, 15], [28, 21]])).index[..., 0]
    radii = np.hypot(*(np.indices(SHAPE) + 0.5 - np.reshape((20, 15), (2, 1, 1))))
    assert disc[radii < 9.7].all() and not disc[radii > 10.3].any()
    Image.new("1", (10, 8), 1).save(stored := io.BytesIO(), "png")
    painted = ("liver", "mask", [[10, 6], [19, 13]], base64.b64encode(stored.getvalue()).decode())
    assert np.array_equal(labelme(picture, painted).index[..., 0], BLOCK)


def test_labelme_s_weaker_shapes_keep_their_class_out_of_the_background(picture):
    found = labelme(
        picture,
        ("liver", "polygon", TRIANGLE),
        ("cyst", "rectangle", [[38, 28], [30, 20]]),
        ("stone", "point", [[35.5, 2.5]]),
        ("duct", "line", [[1.5, 28.5], [6.5, 28.5]]),
        ("__ignore__", "rectangle", [[0, 0], [2, 2]]),
    )
    assert [(p.label, p.region) for p in found.presences] == [
        (3, Region.voxel((35, 2, 0))),
        (2, Region((30, 20, 0), (38, 28, 1))),
    ]
    assert found.candidates[:, 33, 24, 0].tolist() == [True, False, True, True, True]
    assert np.flatnonzero(found.index[:, 28, 0] == 4).tolist() == [1, 2, 3, 4, 5, 6]
    assert found.candidates[:, 0, 0, 0].all()


@pytest.mark.parametrize(
    ("system", "position", "status"),
    [("LPS", "-19,-2", ",2,0"), ("RAS", "19,2", ""), ("0", "19,2", ""), ("1", "-19,-2", "")],
)
def test_fcsv_of_any_age(folder, system, position, status):
    folder.volume("a.nii")
    rows = f'1,{position},15.4,0,0,0,1,1,1,0,tumour-1,"seen, twice",{status}\r\n'
    unplaced = "2,0,0,0,0,0,0,1,1,1,0,tumour-2,,,0,0\r\n" * bool(status)
    columns = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
    folder.text("a.fcsv", f"# Markups fiducial file\r\n# CoordinateSystem = {system}\r\n{columns}\r\n{rows}{unplaced}")
    folder.draft()
    assert folder.open().classes.names == ("background", "tumour")
    assert [presence.region.start for presence in folder.annotations()["a"].presences] == [(11, 12, 7)]
    folder.text("a.fcsv", "")
    assert "is empty" in folder.refusal()


@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.tif"])
@pytest.mark.parametrize("options", [{}, {"dpi": (300, 300)}])
def test_markups_on_a_picture_land_where_itk_shows_it(picture, name, options):
    Image.open(picture.file("a.png")).save(picture.file(name), **options)
    shown = sitk.ReadImage(picture.file(name))
    position = [*shown.TransformIndexToPhysicalPoint((31, 7)), 0]
    roi = {"type": "ROI", "center": position, "size": [*np.multiply(shown.GetSpacing(), (5, 3)), 50]}
    marks = {"markups": [{"type": "Fiducial", "controlPoints": [{"position": position}]}, roi]}
    picture.manifest({"a": {"image": name, "markups": picture.text("liver.mrk.json", marks)}})
    regions = [presence.region for presence in picture.annotations()["a"].presences]
    assert regions == [Region.voxel((31, 7, 0)), Region((29, 6, 0), (34, 9, 1))]


def dicom(path, storage, **tags):
    content = pydicom.Dataset()
    content.file_meta = pydicom.dataset.FileMetaDataset()
    content.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    content.SOPClassUID, content.SOPInstanceUID = storage, pydicom.uid.generate_uid()
    content.update(tags)
    content.save_as(path, enforce_file_format=True)


def item(**tags):
    content = pydicom.Dataset()
    content.update(tags)
    return content


def series(folder, name, space, time=0):
    """Turned by 90 degrees, with the liver and the tumour of `folder.truth`."""
    for k in range(16):
        size = {"Rows": 24, "Columns": 24, "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
        bits = {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1}
        place = {"ImagePositionPatient": [5, -7, 3 + k], "ImageOrientationPatient": [0, 1, 0, -1, 0, 0]}
        own = {"SeriesInstanceUID": f"{space}.1", "FrameOfReferenceUID": space, "PixelSpacing": [0.8, 0.9]}
        own["TriggerTime"] = time
        pixels = (folder.image[..., k].T + time).astype("<i2").tobytes()
        dicom(
            folder.file(f"{name}/{time}_{k}.dcm"),
            pydicom.uid.CTImageStorage,
            **size,
            **bits,
            **place,
            **own,
            PixelData=pixels,
        )
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder.path / name)))


def rtstruct(path, image, space, structures):
    def square(low, high, k):
        corners = [(i - 0.5, j - 0.5, k) for i, j in ((low, low), (high, low), (high, high), (low, high))]
        numbers = [f"{x:.4f}" for corner in corners for x in image.TransformContinuousIndexToPhysicalPoint(corner)]
        return item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=4, ContourData=numbers)

    numbered = list(enumerate(structures.items(), 5))
    rois = [item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=space) for n, (name, _) in numbered]
    contours = [item(ReferencedROINumber=n, ContourSequence=[square(*s) for s in own]) for n, (_, own) in numbered]
    dicom(path, pydicom.uid.RTStructureSetStorage, StructureSetROISequence=rois, ROIContourSequence=contours[::-1])


STRUCTURES = {
    "BODY": [(1, 23, k) for k in range(16)],
    "Liver": [(6, 18, k) for k in range(4, 12)] + [(10, 14, k) for k in range(6, 10)],  # with a hole
    "GTV 1": [(10, 14, k) for k in range(6, 10)],
    "Spleen": [],
}


def test_an_rtstruct_finds_its_series_and_its_voxels(folder, tmp_path):
    image, _ = series(folder, "p1/ct", "1.2.3"), series(folder, "p1/mr", "1.2.4")
    rtstruct(folder.file("RS1"), image, "1.2.3", STRUCTURES)
    for place in ("p1/ct/RS.dcm", "p1/structures/1-1.dcm"):
        folder.file("RS1").replace(folder.file(place))
        assert "Did you mean 'Liver'" in folder.draft("--classes", "livre", "--slices", "all")
        folder.file(place).replace(folder.file("RS1"))
    assert "not among the classes: BODY" in folder.draft("--classes", "liver,tumour=GTV 1", "--slices", "all")
    found = folder.annotations()
    assert np.array_equal(found["p1_ct"].index, folder.truth) and not found["p1_mr"].drawn.any()
    truth = sitk.GetImageFromArray(folder.truth.T)
    truth.CopyInformation(image)
    sitk.WriteImage(truth, folder.file("../predicted/p1_ct.nii"))
    assert evaluate(tmp_path / "predicted", folder.path).mean_dice == 1
    classes = {"liver": 1, "GTV 1": 2}
    assert evaluate(tmp_path / "predicted/p1_ct.nii", folder.path / "RS1", classes=classes).mean_dice == 1

    folder.draft("--update", "--slices", "painted")
    assert np.array_equal(folder.annotations()["p1_ct"].index, folder.painted(*range(4, 12), elsewhere=3))


def test_an_rtstruct_of_another_series_or_with_an_empty_structure_is_refused(folder):
    image = series(folder, "ct", "1.2.3")
    case = {"a": {"image": "ct", "mask": "RS.dcm"}}
    rtstruct(folder.file("RS.dcm"), image, "1.2.9", {"liver": STRUCTURES["Liver"]})
    assert "another series" in folder.manifest(case, slices="all").refusal()
    rtstruct(folder.file("RS.dcm"), image, "1.2.3", {"liver": STRUCTURES["Liver"], "tumour": []})
    assert "no segment for tumour" in folder.refusal()


def test_a_frame_of_a_dicom_cine(folder):
    truth = sitk.GetImageFromArray(folder.truth.T)
    truth.CopyInformation(series(folder, "p1/cine", "1.2.3"))
    sitk.WriteImage(truth, folder.file("p1/cine_frame1_mask.nii"))
    series(folder, "../later", "1.2.3", 400)
    for file in sorted((folder.path.parent / "later").iterdir()):
        file.rename(folder.path / "p1/cine" / file.name)
    folder.draft("--slices", "all", "--first-frame", "0")
    scan, annotation = folder.open().cases[0].load()
    assert np.array_equal(annotation.index, folder.truth)
    assert np.array_equal(scan.voxels[0], (folder.image + 400).astype(int))
