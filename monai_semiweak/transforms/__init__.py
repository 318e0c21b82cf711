"""Augmentation as batched tensor functions, and the MONAI transforms that wrap them."""
