"""Installing MONAI Label without the 8 GB that its own models need. An extra cannot leave out a dependency's own."""

import subprocess
import sys
from pathlib import Path

from monai_semiweak.errors import InputError

MONAI_LABEL = "monailabel==0.8.5"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def install() -> None:
    # MONAI Label comes last, so that it is there only if all else is.
    for arguments in ["--no-warn-conflicts", "--requirement", str(REQUIREMENTS)], ["--no-deps", MONAI_LABEL]:
        if subprocess.run([sys.executable, "-m", "pip", "install", *arguments]).returncode:
            raise InputError(f"pip could not install the server into {sys.prefix}; its reason is above")
