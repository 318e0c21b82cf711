"""Pretrained vision models, from Hugging Face or from a folder. Only weights come in, and nothing goes out."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from monai_semiweak.errors import InputError
from monai_semiweak.log import logger

FILES = ("config.json", "model.safetensors")
DINOV2, SAM2 = "facebook/dinov2-small", "facebook/sam2.1-hiera-tiny"


class Release(NamedTuple):
    revision: str
    megabytes: int


# All are under Apache-2.0, which allows any use.
RELEASES = {
    DINOV2: Release("ed25f3a31f01632728cabb09d1542f84ab7b0056", 88),
    SAM2: Release("de431c4043854a71d8101e17995dfe596bf101a5", 156),
}


class Unavailable(InputError):
    """A model that is neither on this machine nor within reach."""


def model_folder(source: str | Path, option: str) -> Path:
    """The folder that holds `FILES`, for a folder or one of `RELEASES`. `option` is how users name another."""
    if (name := str(source)) in RELEASES and not Path(name).is_dir():
        return _downloaded(name, option)
    if not Path(source).is_dir():
        raise InputError(f"{option} takes none, a folder, or a name from {', '.join(RELEASES)}; {name!r} is neither")
    if missing := [file for file in FILES if not Path(source, file).is_file()]:
        raise InputError(f"{source} has no {missing[0]}. Copy {' and '.join(FILES)} from the model's page into it")
    return Path(source)


def _downloaded(name: str, option: str) -> Path:
    from huggingface_hub import hf_hub_download, is_offline_mode

    def fetch(local_files_only: bool) -> Path:
        download = partial(hf_hub_download, name, revision=RELEASES[name].revision, token=False)
        return Path(str([download(file, local_files_only=local_files_only) for file in FILES][0])).parent

    with suppress(OSError):
        return fetch(local_files_only=True)
    try:
        if not is_offline_mode():
            logger.info(f"Downloading the pretrained model {name} ({RELEASES[name].megabytes} MB), this one time.")
        return fetch(local_files_only=False)
    except Exception as error:  # Its HTTP client's errors share no base class with its own.
        raise Unavailable(
            f"{name} could not be downloaded. Elsewhere, save {' and '.join(FILES)} from "
            f"https://huggingface.co/{name} into a folder, and give that with {option}"
        ) from error
