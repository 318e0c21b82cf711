import importlib.util
import re
from pathlib import Path

import click

from monai_semiweak.errors import InputError


def _install(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from monai_semiweak.label.install import install

        install()
        click.echo("MONAI Label is installed. Start the server with: semiweak serve FOLDER")
        context.exit()


@click.command()
@click.argument("studies", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option(
    "--classes",
    default="",
    metavar="A,B",
    help="The structures to outline. Needed once, for plain scans.",
)
@click.option("--model", type=Path, metavar="BUNDLE", help="Start from this bundle, and by default from its classes.")
@click.option("--out", type=Path, metavar="DIR", help="Where labels and models go; STUDIES/semiweak by default.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=5.0, help="For each round of training.")
@click.option("--prompt-model", metavar="NAME|FOLDER|none", help="What answers clicks and boxes; SAM 2.1 by default.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", help="Any other opens the scans to the network, with no password.")
@click.option("--allow-origin", multiple=True, metavar="URL", help="A web viewer that may use the server.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps; CUDA when present.")
@click.option(
    "--install",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_install,
    help="Install the part of MONAI Label that the server needs, and exit.",
)
def serve(
    studies: Path,
    classes: str,
    model: Path | None,
    out: Path | None,
    minutes: float,
    prompt_model: str | None,
    port: int,
    host: str,
    allow_origin: tuple[str, ...],
    device: str | None,
) -> None:
    """Serve the scans in STUDIES to 3D Slicer, through MONAI Label: annotate a slice, train, be shown the next.

    STUDIES is a folder of scans, or a dataset. Annotation that it already has counts, and is never changed.
    """
    if not importlib.util.find_spec("monailabel"):
        raise InputError("serving needs MONAI Label. Install it with: semiweak serve --install")
    from monai_semiweak.engine.hardware import choose_device
    from monai_semiweak.label import server
    from monai_semiweak.label.existing import open_workspace
    from monai_semiweak.label.workspace import Workspace
    from monai_semiweak.pretrained import SAM2, model_folder

    if prompt_model not in (None, "none", SAM2):
        prompt_model = str(model_folder(str(prompt_model), "--prompt-model").resolve())
    choose_device(device)
    workspace = Workspace((out or studies / "semiweak").resolve(), model and model.resolve(), device)
    workspace.model()
    open_workspace(studies, workspace, [name.strip() for name in re.split("[,;]", classes) if name.strip()])
    server.serve(
        studies,
        workspace,
        minutes=minutes,
        host=host,
        port=port,
        origins=allow_origin,
        prompt_model=prompt_model or SAM2,
    )
