"""Training methods, one a file, by name."""

from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.supervised import Supervised

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
}

__all__ = ["METHODS", "Method", "Setup"]
