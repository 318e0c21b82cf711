from monai.config import KeysCollection, NdarrayOrTensor
from torch import Tensor

from monai_semiweak.augmentation.intensity import Jitter, jitter
from monai_semiweak.transforms.wrapping import Seeded, SeededTwin, plain, with_meta_of


class RandJitter(Seeded):
    """Jitter an image, (channels, *spatial), with probability `prob`. `limits` are the fields of `Jitter`."""

    def __init__(self, prob: float = 1.0, **limits: float) -> None:
        super().__init__(prob)
        self.limits = Jitter(**limits)

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> Tensor:
        rng, image = self.generator(randomize), plain(img).float()
        return with_meta_of(img, jitter(image[None], self.limits, rng)[0] if self._do_transform else image)


class RandJitterd(SeededTwin):
    """Dictionary twin of `RandJitter`."""

    def __init__(
        self, keys: KeysCollection, prob: float = 1.0, allow_missing_keys: bool = False, **limits: float
    ) -> None:
        super().__init__(keys, RandJitter(prob, **limits), allow_missing_keys)
