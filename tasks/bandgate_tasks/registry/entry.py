"""A study's entry in the registry: its aliases, and the history of its champion."""

import random
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal, Self

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from pydantic import BaseModel, ConfigDict, ValidationError

from bandgate.core.digests import safe_name
from bandgate.core.errors import BandgateError, require_format

REGISTRY_FORMAT = 1
CHAMPION, CANDIDATE = "champion", "candidate"
REVISION_TAG = "reign"
"""A version's stored tag for the `Entry.revision` at which its run began."""
LOCK_SECONDS = 30
"""How long a lock on an entry holds, so that a killed command blocks nobody for good."""

ADOPTED_FOR, SUPERIORITY, NON_INFERIORITY = "adopted_for", "superiority", "non-inferiority"
NOT_ADOPTED = "none"
"""A version's tag for what the gate showed of it. Without the tag, that was superiority."""

Action = Literal["promote", "initial", "rollback"]

_FORMAT, _HISTORY, _LOCK = "bandgate_format", "history.", "lock."


class Move(BaseModel):
    """One change of champion. `when` is in UTC.

    A forced promotion is a `promote` that is not `gated`, since earlier releases refuse any other
    action. It `overrode` the verdict of `run_id`. `anchor` is whether the version became the
    anchor. Those releases neither write nor read these four keys.
    """

    model_config = ConfigDict(frozen=True)

    action: Action
    version: int
    previous: int | None
    who: str
    when: str
    why: str
    gated: bool | None = None
    overrode: str | None = None
    run_id: str | None = None
    anchor: bool | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """A registered model as it was when read. One that does not exist has no tags or aliases."""

    name: str
    aliases: Mapping[str, int]
    tags: Mapping[str, str]

    @classmethod
    def read(cls, client: MlflowClient, study: str) -> Self:
        """Read a study's entry. It is empty only if MLflow says that there is no such model."""
        name = model_name(study)
        try:
            model = client.get_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return cls(name, {}, {})
        written = model.tags.get(_FORMAT, str(REGISTRY_FORMAT))
        where = f"The registered model {name!r}"
        require_format(int(written) if written.isdecimal() else written, REGISTRY_FORMAT, where)
        return cls(name, {alias: int(v) for alias, v in model.aliases.items()}, model.tags)

    @property
    def champion(self) -> int | None:
        return self.aliases.get(CHAMPION)

    @property
    def revision(self) -> str:
        """The champion's revision: it changes with every move, also back to an earlier version."""
        return f"{len(self.history())}:{self.champion or 'none'}"

    def history(self) -> list[Move]:
        """Every move, oldest first."""
        keys = sorted(key for key in self.tags if key.startswith(_HISTORY))
        try:
            return [Move.model_validate_json(self.tags[key]) for key in keys]
        except ValidationError:
            raise BandgateError(
                f"The registered model {self.name!r}: one of its `history` tags is damaged. "
                "Correct or delete it in the MLflow UI."
            ) from None

    def champion_stack(self) -> list[int]:
        """The recorded champions that were not rolled back, oldest first."""
        return [version for version, _ in self._stack()]

    def anchor(self, is_superior: Callable[[int], bool]) -> int | None:
        """The last champion adopted for superiority and not rolled back, or else the first.

        `is_superior` is asked about a version of which the history does not say.
        """
        stack = self._stack()
        if self.champion in [version for version, _ in stack[-2:-1]]:  # an interrupted rollback
            stack.pop()
        if self.champion is not None and self.champion not in [v for v, _ in stack[-1:]]:
            stack.append((self.champion, None))
        for version, anchor in reversed(stack[1:]):
            if is_superior(version) if anchor is None else anchor:
                return version
        return stack[0][0] if stack else None

    def _stack(self) -> list[tuple[int, bool | None]]:
        stack: list[tuple[int, bool | None]] = []

        def push(version: int, anchor: bool | None) -> None:
            if not stack or stack[-1][0] != version:
                stack.append((version, anchor))

        for move in self.history():
            if move.action == "rollback":
                while stack and stack[-1][0] != move.version:
                    stack.pop()
            elif move.previous is not None:
                push(move.previous, None)  # unless it is there, it got the alias by hand
            push(move.version, move.anchor)
        return stack

    def rolled_back(self, version: int) -> str | None:
        """Who rolled the version back and why, if anyone did. The gate may adopt it again."""
        moves = [move for move in self.history() if version in (move.version, move.previous)]
        if not moves or (last := moves[-1]).action != "rollback" or last.version == version:
            return None
        why = f": {last.why!r}" if last.why else ""
        return f"{last.who} rolled back version {version} on {last.when[:10]}{why}"

    def apply(self, client: MlflowClient, move: Move) -> None:
        """The history comes last, so that repeating a command that was interrupted completes it."""
        version = str(move.version)
        client.set_registered_model_alias(self.name, CHAMPION, version)
        said = "restored" if move.action == "rollback" else "promoted"
        for key, value in {"by": move.who, "at": move.when, "because": move.why}.items():
            client.set_model_version_tag(self.name, version, f"{said}_{key}", value)
        numbers = [key.removeprefix(_HISTORY) for key in self.tags if key.startswith(_HISTORY)]
        key = f"{_HISTORY}{max(map(int, filter(str.isdecimal, numbers)), default=0) + 1:05}"
        client.set_registered_model_tag(self.name, key, move.model_dump_json(exclude_defaults=True))


def model_name(study: str) -> str:
    """The study's name, unless a `models:/NAME@ALIAS` address could not hold it."""
    plain = study == study.strip(" .") and not set(study) & set("/\\:@%?#") and study.isprintable()
    return study if plain else safe_name(study)


def create(client: MlflowClient, study: str) -> None:
    """Make the study's entry, unless it is there."""
    try:
        client.create_registered_model(model_name(study), {_FORMAT: str(REGISTRY_FORMAT)})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


@contextmanager
def locked(client: MlflowClient, study: str) -> Iterator[Entry]:
    """An existing entry, which no other command changes meanwhile, on whatever machine.

    MLflow has no transactions. Each command therefore writes a claim and then reads all claims: of
    two at once, at least one sees the other's, withdraws its own and tries again.
    """
    name, claim = model_name(study), _LOCK + secrets.token_hex(8)
    first_seen: dict[str, float] = {}
    while True:
        try:
            client.set_registered_model_tag(name, claim, str(time.time()))
            entry = Entry.read(client, study)
            others = [key for key in entry.tags if key.startswith(_LOCK) and key != claim]
            for key in [key for key in others if _has_expired(entry, key, first_seen)]:
                client.delete_registered_model_tag(name, key)
                others.remove(key)
            if not others:
                yield entry
                return
        finally:
            with suppress(Exception):  # it expires, and must not hide what went wrong
                client.delete_registered_model_tag(name, claim)
        time.sleep(random.uniform(0.05, 0.5))


def _has_expired(entry: Entry, key: str, first_seen: dict[str, float]) -> bool:
    """Timed by this process's clock, since the claiming machine's may differ."""
    since = first_seen.setdefault(f"{key} {entry.tags[key]}", time.monotonic())
    return time.monotonic() - since > LOCK_SECONDS
