"""The MONAI Label app. `semiweak serve --install` adds what its server needs."""

import sys
from importlib.util import find_spec
from types import ModuleType

# MONAI Label imports pydicom_seg, and uses it only with a DICOMweb archive. It fails beside pydicom 3 and pins numpy 1.
if find_spec("monailabel"):
    sys.modules.setdefault("pydicom_seg", ModuleType("pydicom_seg"))
