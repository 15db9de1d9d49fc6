"""Moving a study's champion: promotion and rollback."""

import getpass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run

from bandgate.core.errors import BandgateError, suggest
from bandgate.core.log import log
from bandgate_tasks.locations import has_store
from bandgate_tasks.mlflow_client import open_client, plain_errors
from bandgate_tasks.registry.entry import (
    ADOPTED_FOR,
    CANDIDATE,
    NOT_ADOPTED,
    REVISION_TAG,
    Action,
    Entry,
    Move,
    create,
    locked,
)
from bandgate_tasks.registry.versions import (
    HAS_INCUMBENT,
    INITIAL,
    NO_SOUND_ARM,
    REFIT,
    SHIPPED,
    is_superior,
    latest_run,
    register,
    version_of,
)

LONGEST_REASON = 1000


def promote(home: Path, study: str, reason: str, *, initial: bool) -> Move:
    """Make the candidate the champion or, if `initial`, the best arm on validation."""
    client = _open(home, study, reason)
    with plain_errors(home):
        if initial:
            return _promote_initial(client, study, reason)
        return _promote_candidate(client, study, reason)


def force(home: Path, study: str, reason: str, *, reset_anchor: bool = False) -> Move:
    """Make the latest run's model the champion, whatever the gate said of it.

    Nothing was shown of that model, so the anchor stays unless it is reset.
    """
    from bandgate.gate.verdict import Decision  # slow to import, and no other move needs it

    if not reason.strip():
        raise BandgateError("--force overrides the gate. Say why with --reason TEXT.")
    client = _open(home, study, reason)
    with plain_errors(home):
        run = _run_to_override(client, study)
        tags, run_id = run.data.tags, run.info.run_id
        if (verdict := tags["verdict"]) == Decision.ADOPT:
            return _promote_candidate(client, study, reason, forced=True, reset_anchor=reset_anchor)
        model = _shipped_model(client, study, run)
        create(client, study)
        with locked(client, study) as entry:
            version = version_of(client, entry.name, model)
            _require_current(
                study, entry, version, tags[REVISION_TAG], f"The latest verdict of {study!r}"
            )
            record = {"gated": "false", ADOPTED_FOR: NOT_ADOPTED, REFIT: tags[REFIT]}
            record |= {"overrode": verdict, "verdict_run_id": run_id}
            version = register(client, entry.name, model, record)
            _check_rolled_back(entry, version, forced=True)
            more = {"gated": False, "overrode": verdict, "run_id": run_id, "anchor": reset_anchor}
            return _move(client, entry, "promote", version, reason, **more)


def rollback(home: Path, study: str, reason: str) -> Move:
    """Return to the champion before this one. Each further rollback goes one further back."""
    client = _open(home, study, reason)
    with plain_errors(home):
        version = _predecessor(study, before := Entry.read(client, study))
        with locked(client, study) as entry:
            if entry.revision != before.revision:
                raise BandgateError(
                    f"The champion of {study!r} has just been moved to version {entry.champion} "
                    "by another command. Roll back again if that one should go too."
                )
            return _move(client, entry, "rollback", version, reason)


def _open(home: Path, study: str, reason: str) -> MlflowClient:
    if len(reason) > LONGEST_REASON:
        raise BandgateError(
            f"--reason has {len(reason):,} characters, and the limit is {LONGEST_REASON:,}. "
            "Shorten it, or refer to a ticket."
        )
    client = open_client(home) if has_store(home) else None
    with plain_errors(home):
        if client and study and client.get_experiment_by_name(study):
            return client
        known = (
            [e.name for e in client.search_experiments() if e.name != "Default"] if client else []
        )
    hint = f" {suggest(study, known)}" if known else ""
    raise BandgateError(
        f"No study named {study!r} has been run here.{hint} Give the `name` in its study file, "
        "with the BANDGATE_HOME and MLFLOW_TRACKING_URI that its runs had."
    )


def _promote_candidate(
    client: MlflowClient,
    study: str,
    reason: str,
    *,
    forced: bool = False,
    reset_anchor: bool = False,
) -> Move:
    _candidate(client, study, Entry.read(client, study))  # there may be no entry to lock
    with locked(client, study) as entry:
        version = _candidate(client, study, entry)
        _check_rolled_back(entry, version, forced=forced)
        anchor = reset_anchor or is_superior(client, entry.name, version)
        return _move(client, entry, "promote", version, reason, gated=True, anchor=anchor)


def _check_rolled_back(entry: Entry, version: int, *, forced: bool) -> None:
    """Or else a pipeline that promotes after each ADOPT would undo every rollback."""
    if not (told := entry.rolled_back(version)):
        return
    if not forced:
        raise BandgateError(f"{told}. To promote it again, add --force and --reason.")
    log.warning("warning: %s.", told)


def _run_to_override(client: MlflowClient, study: str) -> Run:
    """The very latest run, so that an older model is never taken for that of a run that failed."""
    run = latest_run(client, study, "stage", "study")
    if run is None or "verdict" not in run.data.tags or "error" in run.data.tags:
        raise BandgateError(
            f"The latest run of {study!r} crashed or has not finished, so --force has no verdict "
            "to override. Wait for it, or run the study again."
        )
    return run


def _shipped_model(client: MlflowClient, study: str, run: Run) -> LoggedModel:
    if SHIPPED not in run.data.tags:
        raise BandgateError(
            f"The latest run of {study!r} ended in {run.data.tags['verdict']} and logged no model "
            "for --force to promote. Mend any check that failed, and run the study again."
        )
    return client.get_logged_model(run.data.tags[SHIPPED])


def _candidate(client: MlflowClient, study: str, entry: Entry) -> int:
    """The candidate's version, if its verdict still stands."""
    if (version := entry.aliases.get(CANDIDATE)) is None:
        run = latest_run(client, study, "verdict")
        latest = f": its latest verdict is {run.data.tags['verdict']}" if run else ""
        in_use = entry.champion or (run and run.data.tags.get(INITIAL) == HAS_INCUMBENT)
        first = "" if in_use else " For a first, ungated champion, add --initial."
        raise BandgateError(
            f"{study!r} has no adopted model to promote{latest}. Run it to an ADOPT.{first}"
        )
    tags = client.get_model_version(entry.name, str(version)).tags
    if tags.get("gated") != "true":
        raise BandgateError(
            f"Version {version} of {study!r} has the alias {CANDIDATE}, but the gate did not "
            "adopt it. Run the study to an ADOPT."
        )
    what = f"The verdict that adopted version {version} of {study!r}"
    _require_current(study, entry, version, tags.get(REVISION_TAG), what)
    return version


def _require_current(
    study: str, entry: Entry, version: int | None, revision: str | None, verdict: str
) -> None:
    """Refuse a verdict whose champion has changed, unless by an interrupted move to `version`."""
    if version is not None and version == entry.champion:
        if _is_recorded(entry):
            raise BandgateError(f"Version {version} is the champion of {study!r} already.")
    elif revision != entry.revision:
        now = f"version {entry.champion}" if entry.champion else "none"
        raise BandgateError(
            f"{verdict} is stale: the champion has changed since its run began, and is now {now}. "
            "Run the study again."
        )


def _promote_initial(client: MlflowClient, study: str, reason: str) -> Move:
    _require_no_champion(client, study, Entry.read(client, study))
    model = _initial_model(client, study)
    create(client, study)
    with locked(client, study) as entry:
        _require_no_champion(client, study, entry)
        version = register(client, entry.name, model, {"gated": "false", ADOPTED_FOR: NOT_ADOPTED})
        return _move(client, entry, "initial", version, reason, gated=False, anchor=True)


def _require_no_champion(client: MlflowClient, study: str, entry: Entry) -> None:
    """Refuse any champion but one left by an interrupted `promote --initial`."""
    if entry.champion is None:
        return
    tags = client.get_model_version(entry.name, str(entry.champion)).tags
    if entry.history() or tags.get("gated") != "false":
        raise BandgateError(
            f"--initial is for a study's first champion, and {study!r} has one: version "
            f"{entry.champion}. A later model must beat it. Run the study to an ADOPT."
        )


def _initial_model(client: MlflowClient, study: str) -> LoggedModel:
    run = latest_run(client, study, INITIAL)
    initial = run.data.tags[INITIAL] if run else NO_SOUND_ARM
    if initial == HAS_INCUMBENT:
        raise BandgateError(
            f"--initial is for a study with no model in use, and {study!r} has an incumbent. A "
            "new model must beat it. Run the study to an ADOPT."
        )
    if initial == NO_SOUND_ARM:
        raise BandgateError(
            f"The latest run of {study!r} left no model to promote. Run the study until an arm is "
            "trained without a failure."
        )
    return client.get_logged_model(initial)


def _predecessor(study: str, entry: Entry) -> int:
    """A champion that the history does not know got its alias by hand, and that is undone."""
    if entry.champion is None:
        raise BandgateError(f"{study!r} has no champion to roll back. See `bandgate promote`.")
    stack = entry.champion_stack()
    if entry.champion in stack[-2:]:  # the last but one, if a rollback was interrupted
        stack.pop()
    if not stack:
        raise BandgateError(
            f"Version {entry.champion} of {study!r} has no earlier champion to return to. Run the "
            "study to an ADOPT, and promote that."
        )
    return stack[-1]


def _is_recorded(entry: Entry) -> bool:
    return entry.champion_stack()[-1:] == [entry.champion]


def _move(
    client: MlflowClient, entry: Entry, action: Action, version: int, reason: str, **more: Any
) -> Move:
    recorded = next(reversed(entry.champion_stack()), None)
    move = Move(
        action=action,
        version=version,
        previous=recorded if entry.champion == version else entry.champion,
        who=_user(),
        when=datetime.now(UTC).isoformat(timespec="seconds"),
        why=reason,
        **more,
    )
    entry.apply(client, move)
    return move


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
