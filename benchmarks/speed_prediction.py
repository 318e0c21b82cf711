"""Segmenting a folder of NIfTI files, file to file: ours, and the pipeline of MONAI's segmentation tutorials."""

from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from monai import transforms as T
from monai.data import DataLoader, Dataset, decollate_batch
from monai.inferers import SliceInferer, SlidingWindowInferer
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.speed_row import Row, Setting
from benchmarks.speed_scans import CLASSES, organs
from monai_semiweak.allocator import keep_freed_memory
from monai_semiweak.data.formats import list_images, write_scan
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.patches.sampler import Sampling
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.prediction import FolderPredictor, scans_for
from monai_semiweak.engine.network import Network
from monai_semiweak.engine.plan import Budget, Inference, Plan, Stage
from monai_semiweak.engine.planning.planner import OVERLAP

INTENSITIES = (0.0, 600.0)


class Prediction(Row):
    """The planner's network. Both sides have the same weights, spacing, largest window, overlap and blending."""

    tolerance = 0.01
    count: int
    shape: tuple[int, int, int]
    spacing: tuple[float, float, float]
    model_spacing: tuple[float, float, float]
    window: tuple[int, ...]

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        dims = len(self.window)
        self.title = f"Predicting {self.count} files of {'×'.join(map(str, self.shape))}; {dims}D network"
        self.images, self.out = self.folder / "images", self.folder / "out"
        for seed in range(self.count):
            write_scan(organs(self.shape, self.spacing, seed)[0], self.images / f"case{seed}.nii.gz")
        self.plan = Plan(
            classes=CLASSES,
            channels=("CT",),
            method="supervised",
            budget=Budget(steps=1),
            stages=(Stage(method="supervised"),),
            preprocessing=Preprocessing((Normalisation("fixed", INTENSITIES),), spacing=self.model_spacing),
            sampling=Sampling(self.window, 1),
            network=Network(channels=(16, 32, 64, 128), strides=((2,) * dims,) * 3),
            inference=Inference(window=self.window, overlap=OVERLAP[dims]),
        )
        self.network = self._fitted_network().to(self.device)

    def prepare(self, side: str) -> None:
        if side == "ours":
            keep_freed_memory()

    def ours(self) -> None:
        model = Model(self.plan, self.network, self.device)
        FolderPredictor(model, scans_for(model, self.images), self.out, overwrite=True).run()

    @torch.no_grad()
    def baseline(self) -> None:
        before = T.Compose(
            [
                T.LoadImaged("image", ensure_channel_first=True),
                T.Orientationd("image", self.plan.preprocessing.orientation, labels=None),
                T.ScaleIntensityRanged("image", *INTENSITIES, -2, 2, clip=True),
                T.Spacingd("image", self.model_spacing, scale_extent=True),
            ]
        )
        after = T.Compose(
            [
                T.Activationsd("pred", softmax=True),
                T.Invertd("pred", before, "image", nearest_interp=False),
                T.AsDiscreted("pred", argmax=True),
                T.SaveImaged(
                    "pred",
                    output_dir=self.out,
                    output_postfix="",
                    output_dtype=np.uint8,
                    resample=False,
                    separate_folder=False,
                    print_log=False,
                ),
            ]
        )
        # A window larger than the scan would only add padding, so it is cut to the scan's size.
        size = np.rint(np.multiply(self.shape, self.spacing)[::-1] / self.model_spacing)[-len(self.window) :]
        window = np.minimum(self.window, np.ceil(size / 8) * 8).astype(int).tolist()
        # On a CPU, the tutorials' four 3D windows at once would only cost memory.
        slide, at_once = (
            (SliceInferer, 4) if len(window) == 2 else (SlidingWindowInferer, 1 + 3 * (self.device.type != "cpu"))
        )
        overlap = self.plan.inference.overlap
        inferer = slide(roi_size=window, sw_batch_size=at_once, overlap=overlap, mode="gaussian", sigma_scale=0.25)
        for batch in DataLoader(Dataset([{"image": path} for path in sorted(self.images.iterdir())], before)):
            batch["pred"] = inferer(batch["image"].to(self.device), self.network)
            for case in decollate_batch(batch):
                after(case)

    def results(self, output: None) -> list[np.ndarray]:
        return [_read(path) for path in list_images(self.out)]

    @staticmethod
    def difference(ours: list[np.ndarray], baseline: list[np.ndarray]) -> float:
        """The share of voxels whose class differs, in the worst file."""
        return max(float(np.mean(own != other)) for own, other in zip(ours, baseline, strict=True))

    @torch.no_grad()
    def _fitted_network(self) -> nn.Module:
        """Random features, and a head fitted to them by least squares: its labels are organs, not noise."""
        network = self.plan.build_network()
        scan, labels = organs((48, 48, 32), (1, 1, 1), 0)
        image, truth = self.plan.preprocessing.normalisation[0](scan.voxels[0].T), torch.tensor(labels.T).long()
        for norm in network.modules():
            if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                norm.momentum = 1
        features: Tensor = network.features(image[:, None] if len(self.window) == 2 else image[None, None])[-1]
        rows = F.pad(features.movedim(1, -1).flatten(0, -2), (0, 1), value=1).double()
        fitted = 10 * torch.linalg.lstsq(rows, F.one_hot(truth.flatten()).double(), driver="gelsd").solution
        network.head.weight.copy_(fitted[:-1].T.reshape_as(network.head.weight))
        network.head.bias.copy_(fitted[-1])
        return network.eval()


def _read(path: Path) -> np.ndarray:
    return np.asarray(nib.load(path).dataobj)


class Prediction3D(Prediction):
    count, shape, spacing, model_spacing, window = 2, (200, 200, 80), (1.2, 1.2, 1.8), (1.5, 1.5, 1.5), (128,) * 3


class Prediction2D(Prediction):
    count, shape, spacing, model_spacing, window = 8, (256, 256, 10), (1.25, 1.25, 10), (10, 10 / 7, 10 / 7), (512, 512)
