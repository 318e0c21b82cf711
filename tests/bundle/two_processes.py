"""What each process of test_distributed.py runs: `torchrun ... two_processes.py DATA OUT CHANGES METHOD...`."""

import atexit
import json
import sys
import time
from pathlib import Path

import monai.bundle
import torch

from monai_semiweak import bundle
from monai_semiweak.cli import main
from monai_semiweak.engine.training import distributed, report
from monai_semiweak.engine.training.trainer import StageTrainer

data, out, changes, methods = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3]), sys.argv[4:]
report.write_report = lambda *_, **__: None
record = {"stages": {}, "writes": []}
run_stage = StageTrainer.run


def recording(trainer):
    images = []
    trainer.method.register_forward_pre_hook(lambda _, batch: images.append(batch[0].image.sum().item()))
    run_stage(trainer)
    weights = sum(parameter.double().abs().sum().item() for parameter in trainer.method.parameters())
    stage = {"step": trainer.clock.position.step, "rate": trainer.learning_rate, "weights": weights, "images": images}
    record["stages"].setdefault(name, []).append(stage)


def note_writes(event, arguments):
    if event == "open" and str(arguments[0]).startswith(str(out)) and set(arguments[1] or "") & set("wa+"):
        record["writes"].append(str(arguments[0]))


def train(**options):
    return bundle.train(data, out / name, device="cpu", changes=changes, **options)


@atexit.register
def save_record():
    record["threads"] = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    (out / f"{rank}.json").write_text(json.dumps(record))


StageTrainer.run = recording
sys.addaudithook(note_writes)
for name in methods:
    train(method=name, steps=4)

name = "minutes"
# The first process alone is slow, and alone validates.
train(method="self_training", minutes=0.02, validation=0.2, on_step=lambda _: time.sleep(0.02))

name = "command"
options = {"method": "mean_teacher", "steps": 8, "plan_only": True}
plan = train(**options).folder.plan
main(["train", data, "--out", str(out / name), "--resume", "--device", "cpu"], standalone_mode=False)

name = "config"
config = str(plan.with_name("train.json"))
monai.bundle.run(config_file=config, dataset_dir=data, output_dir=str(out / name), device="cpu")


def keep_checkpoint(progress):
    if progress == 0.75:
        kept = out / "resumed" / "private" / "checkpoint.pt"
        kept.parent.mkdir(parents=True)
        torch.save(torch.load(out / "watched" / "private" / "checkpoint.pt", weights_only=True), kept)


for name in "watched", "resumed":
    train(method="mean_teacher", steps=8, resume=True, on_step=keep_checkpoint if name == "watched" else None)

rank = distributed.rank()
