"""Drafting a manifest from a plain folder of scans and masks, and keeping it up to date."""

from monai_semiweak.data.layouts.plain.answers import Answers
from monai_semiweak.data.layouts.plain.draft import Draft, draft_manifest

__all__ = ["Answers", "Draft", "draft_manifest"]
