"""Medical image segmentation from very little annotation, native to MONAI."""

__version__ = "0.1.0"
