"""Augmented batches from cached scans: our sampler, and MONAI's transforms on a CacheDataset, each in one process."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from monai import transforms as T
from monai.data import CacheDataset, DataLoader, set_track_meta
from monai.utils import set_determinism
from torch import Tensor
from torch.utils.data import RandomSampler

from benchmarks.speed_row import Row, Setting
from benchmarks.speed_scans import CLASSES, organs
from monai_semiweak.allocator import keep_freed_memory
from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.patches.cache import cache_case
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.patches.sampler import Sampler, Sampling
from monai_semiweak.transforms import Geometry, Jitter

BATCHES = 40
# Only the changes of intensity that MONAI has a transform for.
JITTER = Jitter(brightness=0.2, contrast=0.2, shift=0.2, gamma=0.3, noise=0.1)


class Augmentation(Row):
    """The two sides draw different random numbers, so they are compared by each organ's mean intensity."""

    tolerance = 0.1
    shape: tuple[int, int, int]
    patch: tuple[int, ...]
    batch_size: int
    rotation: float

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.title = f"{BATCHES} augmented batches of {'×'.join(map(str, (self.batch_size, *self.patch)))}"
        self.cases = []
        for seed in range(6):
            scan, labels = organs(self.shape, (1, 1, 1), seed)
            loaded = scan, Annotation.from_labels(labels, len(CLASSES))
            case = Case(str(seed), lambda loaded=loaded: loaded, str(seed))
            self.cases.append(cache_case(case, Preprocessing((Normalisation(),)), self.folder))

    def prepare(self, side: str) -> None:
        if side == "ours":
            keep_freed_memory()
            geometry = Geometry(self.rotation, zoom=0.2, prob=0.8, mirror_axes=(len(self.patch) - 1,))
            sampling = Sampling(self.patch, self.batch_size, geometry=geometry, jitter=JITTER)
            self.sampler = Sampler(self.cases, sampling, {Kind.MASK}, device=self.device)
        else:
            self.batches = self._monai_batches()

    def ours(self) -> list[tuple[Tensor, Tensor]]:
        batches = (self.sampler.batch(self.rng) for _ in range(BATCHES))
        return [organ_totals(batch.image, batch.targets.marks[:, None]) for batch in batches]

    def baseline(self) -> list[tuple[Tensor, Tensor]]:
        return [organ_totals(batch["image"], batch["label"]) for batch in itertools.islice(self.batches, BATCHES)]

    def results(self, output: list[tuple[Tensor, Tensor]]) -> list[np.ndarray]:
        sums, counts = (torch.stack(column).sum(0).numpy(force=True) for column in zip(*output))
        return [sums / counts]

    def _monai_batches(self) -> Iterator[dict[str, Tensor]]:
        """As in MONAI's tutorial on fast training: cached on the device with the crops' indices, without metadata."""
        both, dims = ("image", "label"), len(self.patch)
        items = [
            {"image": case.image[:, z].astype(np.float32), "label": case.annotation.index[None][:, z].copy()}
            for case in self.cases
            for z in (range(case.shape[0]) if dims == 2 else [slice(None)])
        ]
        # Cropping first, with a margin for the rotation, spares resampling the whole scan.
        around = np.minimum(np.multiply(self.patch, 1.4).astype(int), items[0]["image"].shape[1:]).tolist()
        cached = [T.EnsureTyped(both, device=self.device, track_meta=False), T.FgBgToIndicesd("label")]
        random = [
            T.RandCropByPosNegLabeld(
                both, "label", around, fg_indices_key="label_fg_indices", bg_indices_key="label_bg_indices"
            ),
            T.RandAffined(
                both,
                self.patch,
                prob=0.8,
                rotate_range=[np.radians(self.rotation)] * (1 if dims == 2 else 3),
                scale_range=[0.2] * dims,
                mode=("bilinear", "nearest"),
                padding_mode="zeros",
                cache_grid=True,
                device=self.device,
            ),
            T.RandFlipd(both, 0.5, dims - 1),
            T.RandAdjustContrastd("image", 1, np.exp([-JITTER.gamma, JITTER.gamma]).tolist(), retain_stats=True),
            T.RandScaleIntensityFixedMeand("image", JITTER.contrast, prob=1),
            T.RandScaleIntensityd("image", JITTER.brightness, 1),
            T.RandShiftIntensityd("image", JITTER.shift, prob=1),
            T.RandGaussianNoised("image", 1, std=JITTER.noise),
        ]
        set_track_meta(False)
        set_determinism(0)
        dataset = CacheDataset(items, T.Compose(cached + random), copy_cache=False, progress=False)
        endless = RandomSampler(dataset, replacement=True, num_samples=2**31)
        return iter(DataLoader(dataset, batch_size=self.batch_size, sampler=endless))


def organ_totals(image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """Each organ's summed intensity and its size, on a thin sample that costs either side next to nothing."""
    inside = label.flatten()[::97] == torch.arange(1, len(CLASSES), device=label.device)[:, None]
    return (inside * image.flatten()[::97]).sum(1), inside.sum(1)


class Augmentation3D(Augmentation):
    shape, patch, batch_size, rotation = (96, 96, 64), (32, 48, 40), 2, 15


class Augmentation2D(Augmentation):
    shape, patch, batch_size, rotation = (224, 224, 10), (144, 144), 6, 30
