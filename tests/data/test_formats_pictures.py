"""Pictures and TIFF stacks as cameras, Fiji and scripts save them."""

import json

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageOps

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import frames_of, is_untouched, read_label_map, read_labels, read_scan, write_labels
from monai_semiweak.errors import InputError

ONE, WHITE = (Classes(("background", "lesion"), (0, value)) for value in (1, 255))
ROWS, COLUMNS = np.indices((48, 64))
MASK = ((ROWS - 17) ** 2 + (COLUMNS - 22) ** 2 < 13**2).astype(np.uint8)
GREY = (np.random.default_rng(0).normal(60, 8, MASK.shape) + 130 * MASK).astype(np.uint8)
STACK = np.random.default_rng(0).integers(0, 2**16, (2, 5, 6, 7), np.uint16)  # channels, slices, rows, columns


def saved(path, pixels, palette=None, **options):
    picture = Image.fromarray(pixels)
    if palette is not None:
        picture.putpalette(palette)
    picture.save(path, **options)
    return path


def shown(path, scan, classes):
    return read_labels(path, scan, classes)[..., 0].T


@pytest.fixture
def scan(tmp_path):
    return read_scan([saved(tmp_path / "image.png", GREY)])


def test_an_inverting_lookup_table_does_not_invert_a_mask(tmp_path, scan):
    ramp = np.arange(255, -1, -1, dtype=np.uint8).repeat(3)
    tifffile.imwrite(tmp_path / "white.tif", 255 * MASK, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "lut.tif", 255 * MASK, colormap=ramp.reshape(-1, 3).T.astype("u2") * 256)
    others = [saved(tmp_path / f"lut.{ending}", 255 * MASK, ramp.tobytes()) for ending in ("png", "bmp")]
    for path in tmp_path / "white.tif", tmp_path / "lut.tif", *others:
        assert np.array_equal(shown(path, scan, WHITE), MASK), path.name


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.pbm", "fax.tif"])
def test_one_bit_masks(tmp_path, scan, name):
    path = saved(tmp_path / name, MASK > 0, **{"compression": "group4"} if "fax" in name else {})
    assert read_label_map(path).voxels.dtype == np.uint8
    assert np.array_equal(shown(path, scan, ONE), MASK) and np.array_equal(shown(path, scan, WHITE), MASK)


@pytest.mark.parametrize("name", ["a.gif", "a.pgm", "a.webp"])
def test_masks_in_other_picture_formats(tmp_path, scan, name):
    assert np.array_equal(shown(saved(tmp_path / name, 255 * MASK, lossless=True), scan, WHITE), MASK)


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8", "f2", "i1", ">u4"])
def test_tiff_samples_of_any_type(tmp_path, scan, dtype):
    tifffile.imwrite(tmp_path / "a.tif", MASK.astype(dtype), compression="lzw")
    assert np.array_equal(shown(tmp_path / "a.tif", scan, ONE), MASK)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ((1, 0, 2, 3), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        ((1, 0, 2, 3), {"imagej": True, "metadata": {"axes": "ZCYX"}, "truncate": True}),
        ((0, 1, 2, 3), {"ome": True, "metadata": {"axes": "CZYX"}, "tile": (16, 16), "compression": "zstd"}),
        ((0, 1, 2, 3), {"bigtiff": True}),
        ((1, 0, 2, 3), {}),
        ((1, 2, 3, 0), {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_channels_by_slices(tmp_path, order, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK.transpose(order), **options)
    scan = read_scan([tmp_path / "a.tif"])
    assert np.array_equal(scan.voxels, STACK.transpose(0, 3, 2, 1)) and len(frames_of(scan, 1)) == 1


def test_a_stack_written_page_by_page_or_with_a_preview(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in STACK[0]:
            file.write(page)
        file.write(STACK[0, 0, ::2, ::2], subfiletype=1)
    assert np.array_equal(read_scan([tmp_path / "a.tif"]).voxels[0], STACK[0].T)
    tifffile.imwrite(tmp_path / "a.tif", GREY, append=True)
    with pytest.raises(InputError, match="different images"):
        read_scan([tmp_path / "a.tif"])


def test_a_time_lapse_takes_a_label_for_each_frame(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "TZYX"})
    scan = read_scan([tmp_path / "a.tif"])
    labels = np.stack([frame.voxels[0] % 2 for frame in frames_of(scan, 1)])
    path = write_labels(labels, scan, tmp_path / "out", ONE)
    assert np.array_equal(tifffile.imread(path), STACK % 2) and is_untouched(path)
    assert np.array_equal(read_labels(path, scan, ONE, frame=1), STACK[1].T % 2)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None, "compression": "lzw"}])
def test_a_stack_cut_anywhere_is_refused_or_whole(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK.transpose(1, 0, 2, 3), **options)
    content, whole = path.read_bytes(), read_scan([path]).voxels
    for length in range(0, len(content), 53):
        path.write_bytes(content[:length])
        try:
            assert np.array_equal(read_scan([path]).voxels, whole)
        except InputError as error:
            assert "truncated" in str(error)


def test_colour_of_16_bits_is_read_whole(tmp_path):
    rgb = STACK[0, :3].transpose(1, 2, 0).copy()
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 65535, np.uint16)])
    for n, pixels in enumerate((rgb, opaque)):
        tifffile.imwrite(tmp_path / f"{n}.tif", pixels, photometric="rgb")
        (tmp_path / f"{n}.png").write_bytes(imagecodecs.png_encode(pixels))
    for path in tmp_path.iterdir():
        assert np.array_equal(read_scan([path]).voxels[..., 0], rgb.T), path.name


def test_the_json_beside_a_stack_gives_its_spacing(tmp_path):
    for name in "a_0000.tif", "mask.tif":
        tifffile.imwrite(tmp_path / name, STACK[0] % 2)
    (tmp_path / "a.json").write_text(json.dumps({"spacing": [3, 0.2, 0.1]}), "utf-8-sig")
    scan = read_scan([tmp_path / "a_0000.tif"], spacing=[0.1, 0.2, 3])
    assert scan.spacing == pytest.approx([0.1, 0.2, 3])
    assert np.array_equal(read_labels(tmp_path / "mask.tif", scan, ONE), scan.voxels[0])
    for text in '{"spacing": [3, 0, 1]}', '{"spacing": "3"}', '{"spacing": [3, 1, 1],}':
        (tmp_path / "a.json").write_text(text)
        with pytest.raises(InputError, match="a.json must be JSON"):
            read_scan([tmp_path / "a_0000.tif"])


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_as_viewers_show_them(tmp_path, ending, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = saved(tmp_path / f"a.{ending}", GREY, exif=exif, quality=98) if ending != "tif" else tmp_path / "a.tif"
    if ending == "tif":
        tifffile.imwrite(path, GREY, extratags=[(274, "H", 1, orientation)])
    viewed = np.array(ImageOps.exif_transpose(Image.open(saved(tmp_path / "viewed.png", MASK, exif=exif))))
    scan = read_scan([path])
    assert np.array_equal(scan.voxels[0, ..., 0].T > 125, viewed)
    assert np.array_equal(shown(saved(tmp_path / "mask.png", viewed), scan, ONE), viewed)
    prediction = write_labels((scan.voxels[0] > 125).astype(np.uint8), scan, tmp_path / "out", ONE)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(prediction)), viewed)


@pytest.mark.parametrize(
    ("name", "orientation"), [("a.jpg", 1), ("a.jpg", 3), ("a.jpg", 6), ("a.tif", 1), ("a.bmp", 1), ("a.png", 1)]
)
def test_masks_from_itk_programs_which_take_dpi_and_ignore_exif(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    scan = read_scan([saved(tmp_path / name, GREY, exif=exif, dpi=(300, 300))])
    image, lesion = sitk.ReadImage(scan.source), scan.voxels[0] > 125
    image = sitk.VectorIndexSelectionCast(image, 0) if name == "a.bmp" else image
    sitk.WriteImage(image > 125, tmp_path / "mask.nii")
    sitk.WriteImage((image > 125)[5:40, 2:35], tmp_path / "cropped.nrrd")
    for mask in "mask.nii", "cropped.nrrd":
        assert np.array_equal(read_labels(tmp_path / mask, scan, ONE) == 1, lesion)
    ours = sitk.ReadImage(write_labels(lesion.astype(np.uint8), scan, tmp_path / "a", ONE, seg_nrrd=True))[:, :, 0]
    over = sitk.Resample(ours, image, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(over), sitk.GetArrayFromImage(image > 125))


@pytest.mark.parametrize("quality", [30, 75, 95])
@pytest.mark.parametrize("colour", [(255,), (255, 255, 255), (255, 0, 0)], ids=str)
def test_a_binary_jpeg_mask_has_two_values(tmp_path, scan, quality, colour):
    path = saved(tmp_path / "a.jpg", (MASK[..., None] * np.uint8(colour)).squeeze(), quality=quality)
    assert np.unique(read_label_map(path).voxels).tolist() == [0, 255 if min(colour) else 0xFF0000]
    assert np.count_nonzero(shown(path, scan, ONE) != MASK) <= (0 if min(colour) else 10)
    assert not shown(saved(path, 0 * MASK), scan, WHITE).any()


@pytest.mark.parametrize(
    "pixels",
    [
        MASK,
        MASK + 2 * MASK[:, ::-1] * (1 - MASK),
        np.maximum(255 * MASK, 128 * MASK[::-1, ::-1]),
        np.maximum(255 * MASK, 30 * MASK[::-1, ::-1]),
        np.maximum(255 * MASK, 220 * MASK[::-1, ::-1]),
        np.maximum(255 * MASK, np.uint8(128) * ((ROWS - 40) ** 2 + (COLUMNS - 55) ** 2 < 5)),
        np.maximum(255 * MASK, np.uint8(85) * ((ROWS - 40) ** 2 + (COLUMNS - 55) ** 2 < 9)),
        np.dstack([255 * MASK, 130 * MASK[::-1, ::-1] * (1 - MASK), 0 * MASK]),
    ],
)
def test_a_jpeg_mask_of_several_classes_is_refused(tmp_path, pixels):
    with pytest.raises(InputError, match="a.jpg is a mask with.*as PNG"):
        read_label_map(saved(tmp_path / "a.jpg", pixels, quality=90))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_a_grey_picture_gives_the_channels_that_are_expected(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a_0000.png")
    for channels in 1, 3:
        voxels = read_scan([tmp_path / "a_0000.png"], channels=channels).voxels
        assert np.array_equal(voxels[..., 0], [GREY.T] * channels)


def test_colours_are_not_dropped_nor_missing_channels_made_up(tmp_path):
    scan = read_scan([saved(tmp_path / "stained.png", np.dstack([GREY, GREY // 2, GREY]))], channels=1)
    assert len(scan.voxels) == 3 and frames_of(scan, 1) == [scan]
    for name in "a_0000.png", "b_0000.png", "b_0001.png":
        saved(tmp_path / name, GREY)
    assert len(read_scan([tmp_path / "a_0000.png"], channels=3).voxels) == 1


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("RGB", "PNG")])
def test_other_colour_spaces_and_a_png_that_was_renamed(tmp_path, mode, kind):
    picture = Image.fromarray(np.dstack([GREY, GREY // 2, 255 - GREY])).convert(mode)
    picture.save(tmp_path / "a.tif", kind)
    assert np.array_equal(read_scan([tmp_path / "a.tif"]).voxels.T[0], picture.convert("RGB"))


def test_an_ome_image_with_a_file_for_each_channel(tmp_path):
    data = "".join(
        f'<TiffData FirstC="{n}" PlaneCount="5"><UUID FileName="a_000{n}.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(2)
    )
    pixels = f'<Pixels DimensionOrder="XYZCT" SizeX="7" SizeY="6" SizeZ="5" SizeC="2" SizeT="1">{data}</Pixels>'
    paths = [tmp_path / f"a_000{n}.tif" for n in range(2)]
    for n, path in enumerate(paths):
        text = f'<?xml version="1.0"?><OME UUID="urn:uuid:{n}"><Image>{pixels}</Image></OME>'
        tifffile.imwrite(path, STACK[n], description=text, metadata=None)
    assert np.array_equal(read_scan(paths).voxels, STACK.transpose(0, 3, 2, 1))
