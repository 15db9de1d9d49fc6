"""Running the flows from this process. Quick mistakes are found before any service starts."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, cast

from bandgate.home import home
from bandgate.outputs import Outputs
from bandgate.steps.opening import open_study, try_reading
from bandgate.steps.preparing import identify
from bandgate.store import Store
from bandgate_flows.prefect_api import connect

if TYPE_CHECKING:
    from bandgate_flows.adoption import Outcome
    from bandgate_flows.preflight import Preflight


def check_study(study_file: Path) -> "Preflight":
    """Run the preflight flow, up to its warm-up fit."""
    study = open_study(study_file)
    try_reading(study)
    connect(home())
    from bandgate_flows.preflight import preflight

    return preflight(study, identify(study), Store(home()), warm_up=False)


def run_study(study_file: Path, out: Path | None, *, fresh: bool) -> "Outcome":
    """Run the adoption flow."""
    with Outputs(out).claimed(for_a_run=True) if out else nullcontext():
        try_reading(open_study(study_file))
        connect(home())
    from bandgate_flows.adoption import adoption

    state = adoption(study_file.resolve(), out and out.resolve(), fresh, return_state=True)
    return cast("Outcome", state.result())
