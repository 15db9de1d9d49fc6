"""The `bandgate` command. Each subcommand imports what it needs when it runs, to start quickly."""

from collections.abc import Sequence
from importlib import metadata

from cyclopts import App, CycloptsError, Parameter

from bandgate.core.errors import BandgateError
from bandgate_flows.cli import audit, deployments, scores, studies
from bandgate_flows.cli.console import guarded
from bandgate_tasks.startup import own_process

app = App(
    name="bandgate",
    help="Decide whether a new model catches more within an alert budget, or was a lucky seed.",
    help_epilogue=(
        "Exit codes: 0 ADOPT or success, 1 crash, 2 wrong usage or unreadable input, 3 KEEP, "
        "4 INCONCLUSIVE, 5 data rejected."
    ),
    version=lambda: metadata.version("bandgate"),
    default_parameter=Parameter(negative=(), show_default=False),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

for _module in (studies, scores, audit, deployments):
    for _command in _module.COMMANDS:
        app.command(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Without `arguments` it is the whole process."""
    if arguments is None:
        own_process()

    def command() -> int | None:
        try:
            return app(arguments, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            raise BandgateError(f"{error} See `bandgate --help`.") from None

    return guarded(command)
