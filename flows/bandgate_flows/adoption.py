"""The adoption flow: a recorded run, with its stages as tasks and its verdict shown in Prefect."""

from pathlib import Path
from typing import Any

from prefect import flow, runtime
from prefect.states import Completed, State

from bandgate.pipeline import Outcome
from bandgate.state.home import home, leased
from bandgate.steps.load import Tables
from bandgate_flows.prefect.ui import show_verdict, shown_in_prefect
from bandgate_flows.recorded_run import run_and_record
from bandgate_tasks.parallelism import Parallelism
from bandgate_tasks.prefect_executor import PrefectExecutor
from bandgate_tasks.workers import Pool


def run_flow(
    study_file: Path,
    tables: Tables,
    out: Path | None,
    *,
    fresh: bool,
    parallelism: Parallelism,
    pool: Pool,
) -> Outcome:
    """Run the flow in this process. The server is told of the paths, and never of the tables."""

    @flow(persist_result=False)
    def adoption(study_file: Path, out: Path | None, fresh: bool) -> Any:
        """Run a bandgate study."""
        return adopt(tables, out, fresh=fresh, parallelism=parallelism, pool=pool)

    return adoption(study_file, out, fresh, return_state=True).result()


def adopt(
    tables: Tables,
    out: Path | None,
    *,
    fresh: bool,
    parallelism: Parallelism,
    pool: Pool | None = None,
) -> State[Outcome]:
    """The flow's body. Every verdict is a completed run, whose state bears the verdict's name."""
    name = tables.study.name
    with shown_in_prefect(name), leased(home(), name, str(runtime.flow_run.id)) as lease:
        executor = PrefectExecutor(lease.home, name, pool)
        outcome = run_and_record(tables, out, lease, executor, fresh=fresh, parallelism=parallelism)
        show_verdict(name, verdict := outcome.verdict)
    return Completed(name=verdict.verdict, message=verdict.mlflow_run_id, data=outcome)
