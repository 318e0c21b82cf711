"""Grids of runs under the thesis's protocols, with their tables, plots and significance tests."""

from monai_semiweak.study.design import Study
from monai_semiweak.study.grid import list_jobs, report_study, run_study
from monai_semiweak.study.report import Report
from monai_semiweak.study.significance import almost_stochastic_order

__all__ = ["Report", "Study", "almost_stochastic_order", "list_jobs", "report_study", "run_study"]
