"""MONAI's own tools, on a fresh run and on every bundle that ships with weights."""

import shutil
from pathlib import Path

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch

from monai_semiweak.engine.inference.loading import load_network, load_plan

PRETRAINED = sorted(path.parents[1] for path in Path(__file__).parents[2].glob("bundles/*/models/model.pt"))
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module", params=[None, *PRETRAINED], ids=lambda path: path.name if path else "fresh run")
def root(request):
    return request.param or request.getfixturevalue("finished").root


def files(root):
    return {"config_file": str(root / "configs/inference.json"), "meta_file": str(root / "configs/metadata.json")}


def test_metadata(root, shared_data, tmp_path):
    schema = shutil.copy(shared_data / "formats" / "meta_schema_20240725.json", tmp_path)
    monai.bundle.verify_metadata(meta_file=files(root)["meta_file"], filepath=schema)


def test_network_input_and_output(root):
    monai.bundle.verify_net_in_out(net_id="network_def", device="cpu", bundle_root=str(root), **files(root))


@pytest.mark.parametrize("kind", ["inference", "train"])
def test_properties_and_loading(root, kind):
    workflow = monai.bundle.create_workflow(config_file=str(root / "configs" / f"{kind}.json"), workflow_type=kind)
    assert workflow.check_properties() == []
    loaded = monai.bundle.load(root.name, bundle_dir=root.parent, workflow_type=kind, device="cpu").state_dict()
    stored = torch.load(root / "models" / "model.pt", weights_only=True)
    assert loaded.keys() == stored.keys() and all(torch.equal(loaded[name], stored[name]) for name in stored)


def test_torchscript_and_onnx_give_the_same_output(root, tmp_path):
    plan, options = load_plan(root), files(root) | {"net_id": "network_def", "ckpt_file": str(root / "models/model.pt")}
    options["bundle_root"] = str(root)
    image = torch.randn(1, len(plan.channels), *plan.sampling.patch, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = load_network(root).eval()(image)
        monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **options)
        torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(image), expected)
    # Tracing takes a tenth of the time of the default exporter.
    tracing = {"use_trace": True, "converter_kwargs": {"dynamo": False}}
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), **options, **tracing)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    (output,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    np.testing.assert_allclose(output, expected, atol=1e-3, rtol=1e-4)


def test_the_training_config_runs_the_bundle_s_plan(finished, runs):
    options = {"dataset_dir": str(runs.data), "steps": 3, "device": "cpu"}
    config = str(finished.plan.with_name("train.json"))
    monai.bundle.run(config_file=config, output_dir=str(runs["config"].root), resume="false", **options)
    runs.changes = {}
    runs.train("python", plan=finished.plan, steps=3)
    assert torch.equal(runs.weights("config"), runs.weights("python"))
    monai.bundle.run(
        config_file=str(runs["config"].plan.with_name("train.json")), resume=True, **options | {"steps": 5}
    )
    assert "Resuming from step 3" in runs["config"].log.read_text()
