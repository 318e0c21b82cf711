"""What `semiweak check` finds: problems, the count of annotation, and the contact sheet."""

from monai_semiweak.data.checks.problems import NO_BACKGROUND, NOTHING_TO_START_FROM, check_dataset

__all__ = ["NOTHING_TO_START_FROM", "NO_BACKGROUND", "check_dataset"]
