"""The commands that draft, check, run and review a study, and move its champion."""

import shlex
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bandgate.core.checks import failures
from bandgate.core.errors import BandgateError
from bandgate.core.text import terminal_lines
from bandgate.state.home import home
from bandgate_flows.cli.console import (
    Exit,
    Repeated,
    announce,
    complain,
    names,
    pairs,
    stdout_kept_clear,
)
from bandgate_tasks.startup import import_mlflow_without_tables, importing


def init(
    path: str,
    /,
    *,
    query: str | None = None,
    label: str | None = None,
    positive: str | None = None,
    negative: str | None = None,
    columns: Repeated = (),
    read: Repeated = (),
    out: Path | None = None,
) -> None:
    """Draft a study of your table or, without --label, write the example study and its table.

    Args:
        path: Your table or its URL, or else the folder for the example.
        query: A SQL query, where the path is a database's URL or file.
        label: The column that says which rows are positive.
        positive: The label's positive value. By default 1, true or yes, or else the rarer one.
        negative: Instead, the label's one negative value. Every other value is then positive.
        columns: A comma list of names, for a file without a header.
        read: KEY=VALUE, to settle how the file is read, such as decimal=,
        out: The YAML file to write, or its folder. By default study.yaml, in this folder.
    """
    from bandgate.core.urls import is_url
    from bandgate.study.files import TABLE_SUFFIXES

    folder = Path(path)
    is_table = is_url(path) or folder.is_file() or folder.suffix.lower() in TABLE_SUFFIXES
    if label is not None:
        keys = {
            "label": label,
            "positive": positive,
            "negative": negative,
            "columns": names(columns),
        }
        _draft(path, query, keys | {"read": pairs(read)}, out or Path())
    elif is_table or query or positive or negative or columns or read or out:
        raise BandgateError(
            f"{path}: to draft a study of a table, name its label with --label COLUMN. For the "
            "example, name a folder and nothing else."
        )
    else:
        from bandgate.init.example import write_example

        study = write_example(folder)
        print(f"Wrote {study}. Run it with: bandgate run {shlex.quote(str(study))}")


def schema() -> None:
    """Print the JSON Schema of a study, for editors."""
    from bandgate.study.json_schema import schema_text

    print(schema_text(), end="")


def _draft(path: str, query: str | None, keys: Mapping[str, object], out: Path) -> None:
    from bandgate.core.urls import as_variable, variables
    from bandgate.init.study_file import draft_file, summary, write_draft
    from bandgate.steps.snapshots import local_table
    from bandgate.study import Layout
    from bandgate.study.files import validate
    from bandgate.study.requests import errors_in_flags

    file = draft_file(out)
    with errors_in_flags():
        layout = validate(Layout, {**keys}, lambda _: "")
        with local_table(as_variable(path), query) as table:
            draft = write_draft(table, layout, file)
    print(terminal_lines(f"Wrote {file}.\n\n{summary(draft)}\n"))
    if not isinstance(table, Path) and (needed := variables(table.url)):
        print(f"The study holds no secret. It needs these in the environment: {', '.join(needed)}")
    print(f"Read it, and then: bandgate check {shlex.quote(str(file))}")


def check(study: Path, /) -> int:
    """Check a study's data, leaks, pool sizes and power, without training.

    Args:
        study: The study's YAML file.
    """
    with importing():
        from bandgate.report.text import check_lines
        from bandgate_flows.launching import check_study

    with stdout_kept_clear():
        checked = check_study(study)
    if failures(checked.checks):
        code = Exit.DATA_REJECTED if checked.rejected else Exit.INCONCLUSIVE
        return complain(f"{check_lines(checked.checks)}\n\nVerdict: {code.name}", code)
    print(f"{check_lines(checked.checks)}\n\nNo check failed. Next: bandgate run {study}")
    return Exit.OK


def run(
    study: Path,
    /,
    *,
    out: Path | None = None,
    json: bool = False,
    details: bool = False,
    fresh: bool = False,
    workers: int | None = None,
    dask: str | None = None,
    device: str | None = None,
) -> int:
    """Run a study from its data to a verdict. It needs no server.

    Args:
        study: The study's YAML file.
        out: The folder for verdict.json, report.html, study.yaml and model/.
        json: Print only verdict.json's content on stdout.
        details: Print every reason, figure and finding, not only the first screen.
        fresh: Fit everything again, even what the cache holds.
        workers: How many fits run at once. The default is one for each core.
        dask: The address of a Dask scheduler, whose workers then do the fits.
        device: Where networks train: cpu, the default, or cuda.
    """
    from bandgate.steps.outputs import REPORT, Outputs

    with Outputs(out).claimed(for_a_run=True) if out else nullcontext(), stdout_kept_clear():
        with importing():
            from bandgate_flows.cli.mlflow_ui import how_to_open
            from bandgate_flows.launching import run_study
            from bandgate_tasks.parallelism import Parallelism

        parallelism = Parallelism.of(workers, dask, device)
        outcome = run_study(study, out, fresh=fresh, parallelism=parallelism)
    report = outcome.folder / REPORT
    return announce(
        outcome.verdict, as_json=json, details=details, Report=report, MLflow=how_to_open(home())
    )


def features(study: Path, /, *, out: Path) -> None:
    """Write the history features of every row of a study, in input order. Nothing is trained.

    Args:
        study: The study's YAML file.
        out: The file to write. Its suffix picks the format.
    """
    from bandgate.steps.features import write_features
    from bandgate.steps.snapshots import fetched
    from bandgate.study.files import load_study

    with stdout_kept_clear(), fetched(load_study(study)) as loaded:
        rows, count = write_features(loaded, out)
    print(f"Wrote {out}: {rows:,} rows, {count:,} features.")


def ui(*, port: Annotated[int, Parameter(show_default=True)] = 5000) -> None:
    """Open the MLflow UI on the store in use.

    Args:
        port: The port to serve on, for this machine only.
    """
    from bandgate_flows.cli.mlflow_ui import open_ui

    open_ui(home(), port)


def prune(
    *,
    older_than: Annotated[str, Parameter(show_default=True)] = "30d",
    all_: Annotated[bool, Parameter(name="--all")] = False,
    dry_run: bool = False,
) -> None:
    """Clear the cache and old ungated models, and end dead runs' records. Safe during a run.

    Args:
        older_than: Remove what no run has used for this long: 36h, 28d or 4w.
        all_: Remove everything that no live run may be using.
        dry_run: Only say what would be removed.
    """
    from bandgate.study.quantities import parse_duration
    from bandgate_flows.cleanup import prune_home, prune_models

    seconds = 0 if all_ else parse_duration(older_than).total_seconds()
    pruned = prune_home(home(), seconds, dry_run=dry_run)
    print(
        f"{'Would remove' if dry_run else 'Removed'} {len(pruned.removed):,} cache entries "
        f"({sum(pruned.removed) / 1e6:,.1f} MB), leaving {len(pruned.kept):,} "
        f"({sum(pruned.kept) / 1e6:,.1f} MB)."
    )
    if count := prune_models(home(), seconds, dry_run=dry_run):
        print(f"Ungated models {'to delete' if dry_run else 'deleted'} from MLflow: {count:,}.")


def promote(
    name: str,
    /,
    *,
    reason: str = "",
    initial: bool = False,
    force: bool = False,
    reset_anchor: bool = False,
) -> None:
    """Make a study's adopted model its champion in the MLflow registry.

    Args:
        name: The study's name.
        reason: Why, for the record.
        initial: Make a first, ungated champion of the best arm on validation.
        force: Promote the latest run's model without an ADOPT, or despite its rollback. It needs
            --reason.
        reset_anchor: With --force: hold later refreshes to this model, not to the anchor.
    """
    if force and initial:
        raise BandgateError(
            "--force promotes the latest challenger, and --initial the best arm on validation. "
            "Give one of them."
        )
    if reset_anchor and not force:
        raise BandgateError("--reset-anchor lowers a guard, so it needs --force and --reason.")
    with importing():
        import_mlflow_without_tables()
        from bandgate_tasks.registry import moves

    if force:
        move = moves.force(home(), name, reason, reset_anchor=reset_anchor)
    else:
        move = moves.promote(home(), name, reason, initial=initial)
    replaced = f", in place of version {move.previous}" if move.previous else ""
    told = [f"Version {move.version} is now the champion of {name}{replaced}."]
    if initial:
        told.append("It is ungated: validation alone chose it.")
    elif move.overrode:
        told.append(f"It is ungated: this overrode the {move.overrode} of run {move.run_id}.")
    elif force:
        told.append("The gate adopted it, so no verdict was overridden.")
    if move.previous and not move.anchor:
        told.append("The anchor for refreshes stays as it was.")
    print(" ".join(told))


def rollback(name: str, /, *, reason: str = "") -> None:
    """Return to a study's previous champion.

    Args:
        name: The study's name.
        reason: Why, for the record.
    """
    with importing():
        import_mlflow_without_tables()
        from bandgate_tasks.registry import moves

    move = moves.rollback(home(), name, reason)
    replaced = f"in place of version {move.previous}"
    print(f"Version {move.version} is the champion of {name} again, {replaced}.")


COMMANDS = (init, schema, check, run, features, ui, prune, promote, rollback)
