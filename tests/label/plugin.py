"""A stand-in for 3D Slicer with its MONAILabel module: each button sends the module's requests, in their order."""

import hashlib
import itertools
import re
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np
import pytest
import requests
import SimpleITK as sitk
from monailabel.client.client import MONAILabelClient, MONAILabelClientException

AS_SLICER_ASKS = {"result_extension": ".nrrd", "result_dtype": "uint8"}
_numbers = itertools.count()


@contextmanager
def refused(message):
    """What Slicer shows in a dialog."""
    with pytest.raises(MONAILabelClientException) as caught:
        yield
    assert "Status: 400" in caught.value.msg and message in caught.value.msg


def load_volume(path, reverses=True):
    """As Slicer does: one slice is stacked with the files numbered like it, and from 5.8 k is made right-handed."""
    image = sitk.ReadImage(path)
    if image.GetDepth() <= 1:
        alike = [file for file in path.parent.iterdir() if re.sub(r"\d", "", file.name) == re.sub(r"\d", "", path.name)]
        slices = [sitk.ReadImage(file) for file in sorted(alike)]
        if len(slices) > 1 or image.GetDimension() == 2:
            image = sitk.JoinSeries([one if one.GetDimension() == 2 else one[:, :, 0] for one in slices])
    left_handed = np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) < 0
    return image[:, :, ::-1] if reverses and left_handed else image


def on_grid(labels, volume):
    return sitk.GetArrayFromImage(sitk.Resample(labels, volume, sitk.Transform(), sitk.sitkNearestNeighbor)).T


class Slicer:
    """`labels` are the outlines, along Slicer's own i, j and k, with the value n + 1 for `segments[n]`.

    A `remote` one shares no files with the server. The module's newer release `uploads_to_run`; 0.8.5 uses a session.
    """

    def __init__(self, url, desk, *, reverses=True, remote=False, uploads_to_run=False, user="user-xyz"):
        self.desk, self.cache = desk, desk / "cache"
        self.cache.mkdir(parents=True, exist_ok=True)
        self.reverses, self.remote, self.uploads_to_run, self.user = reverses, remote, uploads_to_run, user
        self.connect(url)

    def connect(self, url):
        self.url = url
        self.info = self.client.info()

    @property
    def client(self):
        client = MONAILabelClient(self.url, str(self.desk), self.user)
        assert not client.auth_enabled()
        return client

    def add_data(self, path):
        """The scan's id is its name as it loads. A later change of `name` leaves the id alone."""
        self._show(path)
        self.id = self.name = re.sub(r"\.\w+(\.gz)?$", "", path.name)
        self.unsent = True

    def next_sample(self, strategy="diversity", **options):
        sample = self.client.next_sample(strategy, self.info["strategies"][strategy].get("config", {}) | options)
        if not sample:
            return None
        self._show(Path(sample["path"]) if not self.remote and Path(sample["path"]).exists() else self._fetch(sample))
        self.id, self.name, self.unsent = sample["id"], sample["PatientID"], False
        if original := self.client.datastore()["objects"][self.id]["labels"].get("original"):
            names = original["info"].get("params", {}).get("label_names") or self.client.info()["labels"]
            self._import(self.client.download_label(self.id, "original"), list(names))
        return sample

    def upload(self):
        """Only this button sets the id anew."""
        assert self.unsent, "the button is grey"
        self._upload()
        self.id = self.name

    def run(self):
        assert self.info["models"]["semiweak"]["type"] == "segmentation"
        if self.unsent and self.uploads_to_run:
            self._upload()
        path, params = self.client.infer("semiweak", self.id, dict(AS_SLICER_ASKS), session_id=self._session())
        self._import(path, sorted(params["label_names"], key=params["label_names"].get))

    def update_scribbles(self, segment):
        info = [{"name": name, "id": n + 1} for n, name in enumerate(self.segments)]
        params = {"roi": [], "label_info": info, "selected_label_name": segment} | AS_SLICER_ASKS
        path, _ = self.client.infer("propagate", self.id, params, self._export(), session_id=self._session())
        self._import(path, [segment])

    def click(self, segment, foreground, background=(), roi=None, index=None):
        """The module names the slice of the last click, and keeps to its points, unless that slice is number 0."""
        assert (self.info["models"]["click"]["type"], self.info["models"]["click"]["dimension"]) == ("deepgrow", 2)
        index = foreground[-1][2] if index is None else index
        points = {"foreground": foreground, "background": background}
        params = {name: [one for one in own if not index or one[2] == index] for name, own in points.items()}
        params |= {"label": segment, "slice": index} | ({"roi": roi} if roi else {}) | AS_SLICER_ASKS
        path, reply = self.client.infer("click", self.id, params, session_id=self._session())
        self.labels[on_grid(sitk.ReadImage(path), self.volume) > 0] = self.segments.index(segment) + 1
        return reply

    def submit(self):
        if self.unsent:
            self._upload()
        info = [{"name": name, "idx": n + 1} for n, name in enumerate(self.segments)]
        reply = self.client.save_label(self.id, self._export(), params={"label_info": info, "model": "semiweak"})
        self.info = self.client.info()
        return reply

    def train(self, **options):
        """Gives the round's last status. Slicer itself shows only a full bar, and the app's name."""
        assert self.info["datastore"]["completed"], "the button is grey"
        self.client.train_start("semiweak", self.info["trainers"]["semiweak"]["config"] | options)
        deadline = time.monotonic() + 600
        while (status := self.client.train_status())["status"] in ("SUBMITTED", "RUNNING"):
            assert time.monotonic() < deadline
            self.client.info()
            time.sleep(0.5)
        self.info = self.client.info()
        return status

    def slice_at(self, position):
        """The k of the slice on which the Data Probe shows this position."""
        middle = np.subtract(self.volume.GetSize(), 1) / 2
        point = np.multiply(self.volume.TransformContinuousIndexToPhysicalPoint(middle), (-1, -1, 1))
        coordinates = re.findall(r"\b([RAS]) (-?\d+\.\d+)", position)
        assert coordinates, f"{position} names no place"
        for letter, mm in coordinates:
            point["RAS".index(letter)] = float(mm)
        return self.volume.TransformPhysicalPointToIndex(point * (-1, -1, 1))[2]

    def outline(self, k, truth):
        """Draws what the image `truth` shows at the place of slice k, and dabs the slice."""
        self.labels[..., k] = on_grid(truth, self.volume)[..., k]
        self.labels[:2, 4 * (k % 2) : 4 * (k % 2) + 2, k] = self.segments.index("slice done") + 1

    def _show(self, path):
        self.volume = load_volume(path, self.reverses)
        self.segments, self.labels = list(self.info["labels"]), np.zeros(self.volume.GetSize(), np.uint8)

    def _fetch(self, sample):
        """Slicer keeps downloads by name, and looks at one again only if it is given a checksum."""
        file = self.cache / sample.get("name", sample["id"])

        def is_good():
            checksum = f"SHA256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
            return sample.get("checksum", checksum) == checksum

        if not (file.exists() and is_good()):
            file.write_bytes(requests.get(f"{self.url}/datastore/image?image={quote_plus(sample['id'])}").content)
        assert is_good()
        return file

    def _upload(self):
        self.client.upload_image(self._save(self.volume), self.name)
        self.unsent = False

    def _session(self):
        return self.client.create_session(self._save(self.volume))["session_id"] if self.unsent else None

    def _import(self, path, names):
        values = np.array([0, *(self.segments.index(name) + 1 for name in names)], np.uint8)
        imported = values[on_grid(sitk.ReadImage(path), self.volume)]
        self.labels = np.where(np.isin(self.labels, values) | (imported > 0), imported, self.labels)

    def _export(self):
        image = sitk.GetImageFromArray(self.labels.T)
        image.CopyInformation(self.volume)
        return self._save(image)

    def _save(self, image):
        path = str(self.desk / f"tmp{next(_numbers)}.nii.gz")
        sitk.WriteImage(image, path)
        return path
