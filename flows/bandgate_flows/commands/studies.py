"""The commands that check, run and review a study."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bandgate.checks import failures
from bandgate.home import home
from bandgate_flows.console import Exit, announce, complain, stdout_kept_clear


def check(study: Path, /) -> int:
    """Check a study's data, pool sizes and power, without training.

    Args:
        study: The study's YAML file.
    """
    from bandgate.report.text import check_lines
    from bandgate_flows.launching import check_study

    with stdout_kept_clear():
        checked = check_study(study)
    if failures(checked.checks):
        code = Exit.DATA_REJECTED if checked.rejected else Exit.INCONCLUSIVE
        return complain(f"{check_lines(checked.checks)}\n\nVerdict: {code.name}", code)
    print(f"{check_lines(checked.checks)}\n\nNo check failed. Next: bandgate run {study}")
    return Exit.OK


def run(study: Path, /, *, out: Path | None = None, json: bool = False, fresh: bool = False) -> int:
    """Run a study from its data to a verdict. It needs no server.

    Args:
        study: The study's YAML file.
        out: The folder for verdict.json, report.html, study.yaml and model/.
        json: Print only verdict.json's content on stdout.
        fresh: Fit everything again, even what the cache holds.
    """
    from bandgate.outputs import REPORT
    from bandgate_flows.launching import run_study
    from bandgate_flows.mlflow_ui import how_to_open

    with stdout_kept_clear():
        outcome = run_study(study, out, fresh=fresh)
    report = outcome.outputs.folder / REPORT
    return announce(outcome.verdict, as_json=json, Report=report, MLflow=how_to_open(home()))


def ui(*, port: Annotated[int, Parameter(show_default=True)] = 5000) -> None:
    """Open the MLflow UI on the store in use.

    Args:
        port: The port to serve on, for this machine only.
    """
    from bandgate_flows.mlflow_ui import open_ui

    open_ui(home(), port)


COMMANDS = (check, run, ui)
