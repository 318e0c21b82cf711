from pathlib import Path

import click


@click.command()
@click.argument("file", type=Path)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="For runs and results.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The dataset, in place of the file's own.")
@click.option("--job", type=click.IntRange(1), help="Make only this run, as one job of a cluster's array.")
@click.option("--list", "listing", is_flag=True, help="List the jobs, and train nothing.")
@click.option("--report", is_flag=True, help="Write the tables and plots of what is done, and train nothing.")
@click.option("--device", help="cpu, cuda, cuda:N or mps; CUDA when present.")
# A study always resumes, but a stopped run's message asks for this flag.
@click.option("--resume", is_flag=True, hidden=True, expose_value=False)
def study(
    file: Path, out: Path, data: Path | None, job: int | None, listing: bool, report: bool, device: str | None
) -> None:
    """Compare methods over budgets and splits, as the YAML FILE says. A name such as table_10 gives one that ships.

    The same command goes on after an interruption, and makes only the runs that are missing.
    """
    if sum(map(bool, (job, listing, report))) > 1:
        raise click.UsageError("give only one of --job, --list and --report")
    from monai_semiweak.study import list_jobs, report_study, run_study

    if listing:
        for number, cell in enumerate(list_jobs(file, out, data=data), 1):
            click.echo(f"{number}\t{'done' if cell.scores.is_file() else 'to do'}\t{cell.folder.name}\t{cell}")
        return
    result = report_study(file, out, data=data) if report else run_study(file, out, data=data, job=job, device=device)
    click.echo(f"\n{result.table}\n{result.done} of {result.runs} runs are done. Tables and plots: {result.folder}")
