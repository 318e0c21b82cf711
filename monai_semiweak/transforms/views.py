from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import Flip
from monai.utils import ensure_tuple
from torch import Tensor

from monai_semiweak.augmentation.intensity import Jitter, jitter
from monai_semiweak.augmentation.views import Strong, strong_view
from monai_semiweak.transforms.wrapping import Sample, Seeded, SeededTwin, plain, with_labels, with_meta_of


class RandViews(Seeded):
    """A weak and a strong view of an image, (channels, *spatial), that match voxel for voxel.

    The weak view is flipped along each of `flip_axes` half of the time, and jittered. The strong view is the weak one
    with more jitter and CutOut. Normalise the image first, and put any other spatial transform before this one.

    Args:
        weak: the fields of `Jitter` for the weak view; by default none.
        strong: those for the strong view; by default `Strong`'s.
    """

    def __init__(
        self,
        *,
        flip_axes: Sequence[int] = (),
        weak: Mapping[str, float] | None = None,
        strong: Mapping[str, float] | None = None,
        cutouts: int = Strong.cutouts,
        cutout_size: Sequence[int] | int = Strong.cutout_size,
        cutout_prob: float = Strong.cutout_prob,
    ) -> None:
        super().__init__()
        self.flip_axes, self.weak = ensure_tuple(flip_axes), Jitter(**weak or {})
        limits = Strong.jitter if strong is None else Jitter(**strong)
        self.strong = Strong(limits, (), cutouts, ensure_tuple(cutout_size), cutout_prob)
        self._flipped: list[int] = []

    def randomize(self, data: Any = None) -> None:
        super().randomize()
        self._flipped = [axis for axis in self.flip_axes if self.R.random() < 0.5]

    def align(self, label: NdarrayOrTensor) -> Tensor:
        """A label map in the geometry of the last views."""
        flip = Flip(self._flipped)
        with flip.trace_transform(False):
            return flip(with_meta_of(label, plain(label)))

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> tuple[Tensor, ...]:
        """The weak view, the strong view, and a mask, (1, *spatial), that is true where the strong view was cut."""
        rng = self.generator(randomize)
        flipped = self.align(img)
        weak = jitter(plain(flipped).float()[None], self.weak, rng)
        strong = strong_view(weak, self.strong, rng)
        return tuple(with_meta_of(flipped, batch[0]) for batch in (weak, strong.image, strong.cut))


class RandViewsd(SeededTwin):
    """Dictionary twin of `RandViews`, whose `options` it takes.

    Each of `keys` becomes its weak view, beside a new `<key>_strong` and `<key>_cut`. `label_keys` line up with both.
    """

    def __init__(
        self, keys: KeysCollection, label_keys: KeysCollection, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        self.label_keys = ensure_tuple(label_keys)
        super().__init__(with_labels(keys, label_keys), RandViews(**options), allow_missing_keys)

    def outputs(self, key: Hashable, data: Sample) -> dict:
        if key in self.label_keys:
            return {key: self.transform.align(data[key])}
        return dict(zip((key, f"{key}_strong", f"{key}_cut"), self.transform(data[key], randomize=False)))
