from collections.abc import Hashable, Sequence

from monai.config import KeysCollection, NdarrayOrTensor
from torch import Tensor

from monai_semiweak.augmentation.cutout import random_blocks
from monai_semiweak.transforms.wrapping import Sample, Seeded, SeededTwin, plain, with_meta_of


class RandCutOut(Seeded):
    """Set blocks of a 2D or 3D image, (channels, *spatial), to `fill` (DeVries and Taylor 2017; thesis, 5.3.3).

    Each of `count` blocks is cut with probability `prob`. A block lies wholly inside the image.
    """

    def __init__(self, size: Sequence[int] | int = 16, count: int = 1, prob: float = 1.0, fill: float = 0.0) -> None:
        super().__init__(prob)
        self.size, self.count, self.fill = size, count, fill

    def cut(self, img: NdarrayOrTensor, randomize: bool = True) -> tuple[Tensor, Tensor]:
        """The image, and a mask, (1, *spatial), that is true where it was cut."""
        image = plain(img)
        mask = random_blocks(image[None], self.size, self.count, self.prob, self.generator(randomize))[0]
        return with_meta_of(img, image.masked_fill(mask, self.fill)), with_meta_of(img, mask)

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> Tensor:
        return self.cut(img, randomize)[0]


class RandCutOutd(SeededTwin):
    """Dictionary twin of `RandCutOut`. All keys are cut in the same places, and `<key>_cut` says where."""

    def __init__(
        self,
        keys: KeysCollection,
        size: Sequence[int] | int = 16,
        count: int = 1,
        prob: float = 1.0,
        fill: float = 0.0,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, RandCutOut(size, count, prob, fill), allow_missing_keys)

    def outputs(self, key: Hashable, data: Sample) -> dict:
        return dict(zip((key, f"{key}_cut"), self.transform.cut(data[key], randomize=False)))
