import errno
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest
import torch

from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends Linux's signals")

COMMAND = """
import os, signal, sys, torch
from monai_semiweak.engine.training import report
from monai_semiweak.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.stdout = sys.stderr = open({log!r}, "w", buffering=1)
torch.set_num_threads({threads})
report.write_report = lambda *_, **__: None
main({words!r})
"""
STAGES = [{"method": "supervised"}, {"method": "self_training"}, {"method": "self_training"}]


@pytest.fixture
def start(runs):
    """Starts `semiweak train --resume` as a process. A fork server spares each the seconds of importing torch."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(
        ["monai_semiweak.engine.training.report", "torch.utils.tensorboard", "torch._dynamo"]
    )

    def start(name):
        words = ["train", str(runs.data), "--out", str(runs[name].root), "--resume", "--device", "cpu"]
        code = COMMAND.format(log=str(runs.folder / "output"), threads=torch.get_num_threads(), words=words)
        started.append(context.Process(target=exec, args=(code, {})))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()


def wait_for_step(step, folder, process):
    deadline = time.monotonic() + 120
    while not (folder.metrics.exists() and int(folder.metrics.read_text().splitlines()[-1].split(",")[0]) >= step):
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.005)


def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(runs, start):
    runs.train("whole", steps=60, changes={"stages": STAGES})
    runs.train("killed", steps=60, changes={"stages": STAGES}, plan_only=True)
    rng, ends = random.Random(0), []
    for step in 6, 20, 30, 40:  # Stages end at 20 and 40.
        process = start("killed")
        wait_for_step(step, runs["killed"], process)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        ends.append(process.exitcode)
    runs.train("killed", resume=True)
    assert ends[0] == -signal.SIGKILL and torch.equal(runs.weights("whole"), runs.weights("killed"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_run_is_refused_and_a_signal_says_how_to_go_on(runs, start, number):
    runs.train("a", steps=4)
    before = runs.weights("a")
    runs.edit_plan("a", {"budget": {"steps": 100_000}})
    process = start("a")
    while "Resuming" not in runs["a"].log.read_text():
        assert process.is_alive()
        time.sleep(0.005)
    for resume in False, True:
        with pytest.raises(InputError, match="another run is using"):
            runs.train("a", resume=resume)
    time.sleep(0.3)
    os.kill(process.pid, number)
    process.join(60)
    output = (runs.folder / "output").read_text()
    assert process.exitcode == 1 and "checkpoint is whole. Add --resume" in output and "Traceback" not in output
    assert Checkpoint.load(runs["a"].checkpoint).position.step == 4 and torch.equal(runs.weights("a"), before)


def test_a_full_disk_keeps_the_last_checkpoint(runs, semiweak, monkeypatch):
    runs.train("whole", steps=10)
    runs.stop("a", 0.5, steps=10)
    write_bytes = Path.write_bytes

    def fill(path, content):
        if "checkpoint" not in path.name:
            return write_bytes(path, content)
        write_bytes(path, content[:1000])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        result = semiweak("train", runs.data, "--out", runs["a"].root, "--resume", "--device", "cpu")
    assert result.exit_code == 1 and "No space left" in result.output and "checkpoint is whole" in result.output
    assert not list(runs["a"].root.rglob(".partial-*"))
    runs.train("a", resume=True)
    assert torch.equal(runs.weights("whole"), runs.weights("a"))


def test_a_loss_that_turns_nan_is_never_saved_and_the_advice_works(runs):
    runs.stop("a", 0.5, steps=40)
    runs.edit_plan("a", {"optimiser": {"learning_rate": 1e30}})
    with pytest.raises(InputError, match="not a number.*learning_rate.*--resume"):
        runs.train("a", resume=True)
    assert Checkpoint.load(runs["a"].checkpoint).position.step == 20
    runs.edit_plan("a", {"optimiser": {"learning_rate": 1e-3}})
    runs.train("a", resume=True)
    assert runs.weights("a").isfinite().all()
