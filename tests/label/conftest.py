"""Generated scans on awkward grids, and label files as 3D Slicer's MONAI Label extension writes them."""

import itertools
import os
import socket
import threading
from unittest import mock

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from monai_semiweak.label.existing import open_workspace
from monai_semiweak.label.workspace import Workspace

SHAPE = (24, 20, 16)
DIRECTIONS = {
    "flipped": np.diag([1.0, -1, -1]),
    "oblique": Rotation.from_euler("xyz", [12, -9, 20], degrees=True).as_matrix() @ np.diag([-1.0, 1, 1]),
    "las": np.diag([1.0, -1, 1]),
    "turned": np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
}


class Scene:
    """One scan, open in Slicer. `truth` has a bright liver (1) and a dark cyst (2), both off centre."""

    segments = ("liver", "cyst", "slice done", "volume done")
    numbers = itertools.count()

    def __init__(self, path, grid, seed, scratch):
        rng = np.random.default_rng(seed)
        voxels = np.moveaxis(np.indices(SHAPE), 0, -1)
        self.truth = np.zeros(SHAPE, np.uint8)
        for label, centre, radii in (1, (8, 7, 6), (5, 4, 5)), (2, (17, 13, 7), (4, 4, 4)):
            self.truth[np.linalg.norm((voxels - centre - rng.uniform(-1, 1, 3)) / radii, axis=-1) < 1] = label
        self.image = sitk.GetImageFromArray(rng.normal(np.array([300, 600, 0])[self.truth], 20).astype(np.int16).T)
        self.image.SetSpacing((1.0, 1.1, 1.3))
        self.image.SetOrigin((-31.0, 12.5, 40.0))
        self.image.SetDirection(DIRECTIONS[grid].ravel())
        self.path, self.scratch = path, scratch
        sitk.WriteImage(self.image, path)

    @property
    def outlines(self):
        """The truth where it lies in space."""
        image = sitk.GetImageFromArray(self.truth.T)
        image.CopyInformation(self.image)
        return image

    def painted(self, slices, elsewhere=0):
        """The truth with a dab on these slices along k, and `elsewhere` on the others, as a prediction would be."""
        labels = np.broadcast_to(elsewhere, SHAPE).astype(np.uint8)
        for index in slices:
            labels[..., index] = self.truth[..., index]
            labels[:2, 4 * (index % 2) : 4 * (index % 2) + 2, index] = 3
        return labels

    def export(self, labels, order=segments):
        """Values count the exported segments, but `idx` also counts a first one called background."""
        values = np.array([0, *(order.index(name) + 1 if name in order else 0 for name in self.segments)], np.int16)
        image = sitk.GetImageFromArray(values[labels].T)
        image.CopyInformation(self.image)
        path = self.scratch / f"label{next(self.numbers)}.nii.gz"
        sitk.WriteImage(image, path)
        return path, {"label_info": [{"name": name, "idx": n + 2} for n, name in enumerate(order)]}

    def read(self, path):
        """A result's voxels, once it is known to lie on this scan."""
        result = sitk.ReadImage(path)
        for part in "GetSize", "GetSpacing", "GetOrigin", "GetDirection":
            np.testing.assert_allclose(getattr(result, part)(), getattr(self.image, part)(), atol=1e-4)
        return sitk.GetArrayFromImage(result).T


@pytest.fixture(scope="module")
def make_scene(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("slicer")
    return lambda path, grid, seed=0: Scene(path, grid, seed, scratch)


@pytest.fixture(scope="session")
def _loopback():
    """One real server in this process, which spares each test the start of its own."""
    uvicorn, apps = pytest.importorskip("uvicorn"), []

    async def app(scope, receive, send):
        await apps[-1](scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", interface="asgi3"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", apps
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve(_loopback):
    """Starts serving a folder, or starts again: nothing of the app before it stays in memory. Gives the address."""
    from monailabel.config import settings
    from monailabel.interfaces.utils.app import app_instance, clear_cache

    from monai_semiweak.label.server import make_app

    url, apps = _loopback

    def serve(folder, *classes, model=None, **options):
        workspace = Workspace(folder / "semiweak", model)
        open_workspace(folder, workspace, classes)
        apps.append(make_app(folder, workspace, 1.0, **options))
        settings.__init__()
        clear_cache()
        app_instance().server_mode(True)
        return url

    with mock.patch.dict(os.environ):
        yield serve
