import json
import shutil

from monai_semiweak.engine.inference.loading import load_plan


def test_a_failed_run_says_so_wherever_its_model_goes(ball_data, tmp_path, semiweak):
    data, run = shutil.copytree(ball_data, tmp_path / "data"), tmp_path / "run"
    manifest = json.loads((data / "manifest.yaml").read_text())
    manifest["classes"]["cyst"] = 9
    (data / "manifest.yaml").write_text(json.dumps(manifest))
    last_lines = semiweak("train", data, "--out", run, "--steps", 1).output.splitlines()[-4:]
    assert "training failed" in last_lines[0] and "cannot find <script>" in last_lines[1]
    assert "does not know cyst" in last_lines[3]
    semiweak("export", run, "--out", tmp_path / "shared")
    for page in run / "private/report.html", run / "docs/README.md", tmp_path / "shared/docs/README.md":
        assert "cannot find &lt;script&gt;" in page.read_text()
    assert "cannot find" in semiweak("predict", run, data / "images/Mustermann0.nii", "--out", tmp_path / "p").output


def test_a_run_that_learned_says_nothing(finished):
    assert not load_plan(finished.root).failures and "failed" not in finished.card.read_text()
