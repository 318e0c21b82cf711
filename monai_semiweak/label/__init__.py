"""The MONAI Label app. Only `marks` and `workspace` can be imported without the `label` extra."""
