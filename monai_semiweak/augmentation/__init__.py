"""Augmentation as batched tensor functions. They need no MONAI; `transforms` wraps them for it."""
