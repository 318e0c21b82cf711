"""Starting MONAI Label's server so that only this machine's programs reach it, and no web page does."""

from __future__ import annotations

import ipaddress
import json
import logging
import os
import signal
import socket
from collections.abc import Callable, Collection
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import uvicorn
from filelock import FileLock, Timeout
from starlette.requests import Request
from starlette.responses import JSONResponse

from monai_semiweak.errors import InputError
from monai_semiweak.label.workspace import Workspace
from monai_semiweak.log import counted, logger
from monai_semiweak.pretrained import SAM2


def serve(
    studies: Path,
    workspace: Workspace,
    *,
    minutes: float,
    host: str,
    port: int,
    origins: Collection[str] = (),
    prompt_model: str = SAM2,
) -> None:
    try:
        lock = FileLock(workspace.root / "server.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another server is using {workspace.root}") from None
    with lock, _listen(host, port) as listener:
        app = make_app(studies, workspace, minutes, prompt_model)
        from monailabel.interfaces.utils.app import app_instance
        from monailabel.utils.async_tasks.task import AsyncTask

        _show_training()
        project = app_instance().desk.project
        project.save()
        if project.layout:
            logger.info(
                f"{counted(len(project.annotated), 'scan')} with annotation. The dataset's files are not changed."
            )
        if orphans := project.orphans():
            logger.warning(f"Warning: what was submitted for {', '.join(orphans)} is not used: no scan has that name.")
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            logger.warning("Warning: the server has no password. Whoever can reach this machine can read the scans.")
        count = len(project.entries)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        logger.info(f"Serving {count} scan(s) at {url}. Labels and models go to {workspace.root}. Ctrl+C stops.")

        guarded = OnlyOurs(app, {"localhost", host, socket.gethostname()}, origins)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(guarded, log_config=None)).run([listener])
        AsyncTask.stop("train")


def make_app(studies: Path, workspace: Workspace, minutes: float, prompt_model: str = SAM2) -> Callable:
    _configure(studies, workspace, minutes, prompt_model)
    # As it is imported, MONAI Label reads the environment, and says that it allows all origins, which we do not.
    with redirect_stdout(None):
        from monailabel.app import app
    from monailabel.interfaces.utils.app import app_instance

    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    previous = None

    async def telling_slicer(scope: dict[str, Any], receive: Callable, send: Callable) -> None:
        """Before each request, Slicer asks whether there is a password. Scripts do not."""
        nonlocal previous
        app_instance().desk.asked_by_slicer, previous = previous == "/auth/", scope.get("path")
        await app(scope, receive, send)

    return telling_slicer


class OnlyOurs:
    """Refuses what a foreign web page sends: directly, by its Origin, or through a name that it points at us."""

    def __init__(self, app: Callable, names: Collection[str], origins: Collection[str]) -> None:
        self.app, self.names = app, {name.lower() for name in names}
        self.origins = {origin.lower().rstrip("/") for origin in origins}

    async def __call__(self, scope: dict[str, Any], receive: Callable, send: Callable) -> None:
        answer = self.app
        if scope["type"] == "http" and not self._allows(Request(scope)):
            detail = "This host name or web origin is not allowed. See --host and --allow-origin of semiweak serve."
            answer = JSONResponse({"detail": detail}, 403)
        await answer(scope, receive, send)

    def _allows(self, request: Request) -> bool:
        host = request.headers.get("host", "").lower()
        own = f"http://{host}"
        if request.headers.get("origin", own).lower() not in {own, *self.origins}:
            return False
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return name in self.names


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}. Try another --port") from None


def _show_training() -> None:
    """Print what the training process says, but not MONAI Label's own chatter."""
    output = logging.getLogger("task_train")
    output.parent = logger
    output.addFilter(lambda record: "] [INFO] (" not in record.getMessage())
    logging.getLogger("timeloop").disabled = True


def _configure(studies: Path, workspace: Workspace, minutes: float, prompt_model: str) -> None:
    """The training process inherits these, and builds the same app from them."""
    conf = {"root": workspace.root, "start": workspace.start, "device": workspace.device, "minutes": minutes}
    os.environ.setdefault("PYTHONPATH", "")  # MONAI Label fails to train without one
    os.environ |= {
        "MONAI_LABEL_APP_DIR": str(Path(__file__).parent),
        "MONAI_LABEL_STUDIES": str(studies),
        "MONAI_LABEL_APP_CONF": json.dumps(conf | {"prompt_model": prompt_model}, default=str),
        "MONAI_LABEL_SESSION_PATH": str(workspace.root / "sessions"),
    }
