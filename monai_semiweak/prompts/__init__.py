"""Boxes and clicks become model-labelled outlines, through a pretrained promptable model."""
