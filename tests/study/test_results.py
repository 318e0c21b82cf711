import csv

import numpy as np
import pytest
from PIL import Image

from monai_semiweak.study import almost_stochastic_order, list_jobs, report_study
from monai_semiweak.study.scores import Scores
from monai_semiweak.study.significance import violation_ratio

NAME = r"=1|<b>_a_ & 5% $\x{$"
STUDY = {"version": 1, "splits": 3, "slices": [1, 2], "steps": 2, "minutes": {"mask": 4}}
STUDY["methods"] = ["supervised", {"method": "con2r", "name": NAME}]


@pytest.fixture(scope="module")
def report(squares, tmp_path_factory):
    """The baseline's Dice is 10, 20 and 30, and the other's 50, 60 and 70. The last run is missing."""
    out = tmp_path_factory.mktemp("results")
    for cell in list_jobs(STUDY, out, data=squares)[:-1]:
        hit = 1 + cell.split + 4 * (cell.row.method == "con2r")
        counts = [[0, 0, 0], [0, hit, 10 - hit], [0, 10 - hit, hit]]
        scores = Scores(classes=cell.data.dataset.classes, annotated={"mask": cell.budget}, confusions={"a": counts})
        cell.folder.mkdir(parents=True)
        cell.scores.write_text(scores.model_dump_json())
    return report_study(STUDY, out, data=squares)


def test_tables_give_mean_and_deviation_and_say_what_is_missing(report):
    assert "| supervised | 20.0 ± 10.0 | 20.0 ± 10.0 |" in report.table
    assert "| 60.0 ± 10.0 | 55.0 ± 7.1 (2 of 3) |" in report.table and (report.done, report.runs) == (11, 12)
    assert "| supervised | dark | 20.0 ± 10.0 |" in (report.folder / "classes.md").read_text(encoding="utf-8")
    assert (report.folder / "significance.md").read_text(encoding="utf-8").endswith("| 0.00 | n/a |\n")
    assert all(np.array(Image.open(report.folder / name)).std() > 0 for name in ("budget.png", "time.png"))


def test_names_stay_text(report):
    assert r"| =1\|\<b\>\_a\_ \& 5% \$\\x{\$ |" in report.table
    latex = r"=1\textbar{}\textless{}b\textgreater{}\_a\_ \& 5\% \$\textbackslash{}x\{\$ & 60.0 $\pm$ 10.0"
    assert latex in (report.folder / "table.tex").read_text()
    rows = list(csv.DictReader((report.folder / "table.csv").read_text().splitlines()))
    assert [rows[2][column] for column in ("method", "dice_mean", "deviation")] == ["'" + NAME, "60", "10"]


def test_metrics_by_case_and_pooled():
    classes = {"names": ["background", "organ"], "values": [0, 1]}
    scores = Scores(classes=classes, annotated={}, confusions={"a": [[9, 0], [0, 8]], "b": [[9, 1], [1, 0]]})
    assert [scores.overall(name) for name in ("dice", "pooled_dice", "miou")] == pytest.approx([50, 800 / 9, 80])


def test_the_violation_ratio_is_its_integral():
    rng, levels = np.random.default_rng(0), (np.arange(3500) + 0.5) / 3500
    for better, worse in ((rng.normal(size=7), rng.normal(size=5)) for _ in range(10)):
        gap = np.quantile(worse, levels, method="inverted_cdf") - np.quantile(better, levels, method="inverted_cdf")
        assert violation_ratio(better, worse) == pytest.approx((gap[gap > 0] ** 2).sum() / (gap**2).sum())


A = [51.2, 44.0, 58.3, 49.9, 40.1, 55.4, 47.7, 53.0, 45.8, 50.6]
B = [48.0, 35.5, 60.9, 42.2, 30.3, 52.8, 44.4, 49.1, 38.7, 46.0]


@pytest.mark.parametrize(
    "better, worse, expected", [(A, B, 0.342), (B, A, 1), (A, B[:5], 0.434), (A, np.subtract(B, 8), 0.011)]
)
def test_epsilon_is_that_of_deepsig(better, worse, expected):
    """The expected values are from `deepsig.aso` 1.2.8, the library that the thesis used, with 2,000 resamples."""
    assert almost_stochastic_order(better, worse, resamples=4000) == pytest.approx(expected, abs=0.03)
