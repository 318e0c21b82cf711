from typing import Any

from torch.nn.modules.loss import _Loss


class Loss(_Loss):
    """A loss that takes MONAI's batches. Their metadata is dropped, as it cannot follow voxels out of their images."""

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        return super().__call__(*_plain(inputs), **{name: _plain(value) for name, value in named.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    # A `MetaTensor` is known by its method, since every plan imports the losses and MONAI takes seconds to import.
    return value.as_tensor() if hasattr(value, "as_tensor") else value
