import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

# One of each family: offline labels, contrast, deep supervision, teachers, consistency, and each weak annotation's.
METHODS = (
    *("self_training", "pseudo_label", "con2r", "dsp", "mlds", "mean_taught", "ua_mean_teacher", "fixmatch"),
    *("deep_iic", "deep_mil", "box_projection", "geodesic_points"),
)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_stay_in_step(runs):
    def add_weak_annotation(manifest):
        cases, name = manifest["cases"], "$1/0"
        cases["boxed"] = cases["Mustermann8"] | {"boxes": [{"class": name, "i": [2, 8], "j": [2, 8], "k": [3, 9]}]}
        cases["clicked"] = cases["Mustermann8"] | {"points": [{"class": name, "i": 5, "j": 5, "k": 6}]}
        cases["named"] = cases["Mustermann8"] | {"image_labels": [name, "<script>"]}

    runs.edit_data(add_weak_annotation)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    script = [Path(__file__).with_name("two_processes.py"), runs.data, runs.folder, json.dumps(runs.changes), *METHODS]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *launch, *script], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr

    first, second = (json.loads((runs.folder / f"{rank}.json").read_text()) for rank in (0, 1))
    # One that outlives Python aborts the process, though only now and then.
    assert not [name for name in first["threads"] + second["threads"] if "gloo" in name]
    assert first["writes"] and not second["writes"]
    assert set(first["stages"]) == {*METHODS, "minutes", "command", "config", "watched", "resumed"}
    for name, stages in first["stages"].items():
        for one, other in zip(stages, second["stages"][name], strict=True):
            assert all(mine != theirs for mine, theirs in zip(one.pop("images"), other.pop("images"), strict=True))
            assert one == other, name
    assert "Resuming from step 6" in runs["resumed"].log.read_text()
    for name in "config", "watched", "resumed":
        assert torch.equal(runs.weights(name), runs.weights("command"))
