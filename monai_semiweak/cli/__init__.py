"""The `semiweak` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import errno
import gc
import importlib
import pkgutil
import sys
from typing import Any

import click

from monai_semiweak import __version__
from monai_semiweak.errors import InputError
from monai_semiweak.log import log_to_console


class Commands(click.Group):
    """Shows what a user can mend as a message, not a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Segment medical images from very little annotation."""
    from monai_semiweak.allocator import keep_freed_memory

    keep_freed_memory()
    log_to_console()
    # Searching torch's and MONAI's modules for garbage, as they load and again at exit, takes seconds.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton, which comes with PyTorch's CUDA builds, would end the output with a page about its uncollected types.
    if "triton" not in sys.modules:
        gc.freeze()


# Each module of this package holds the command of its own name.
for module in pkgutil.iter_modules(__path__):
    main.add_command(getattr(importlib.import_module(f"{__name__}.{module.name}"), module.name))
