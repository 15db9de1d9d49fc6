"""Writing a draft as a commented study file. No file is ever replaced."""

import os
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from bandgate.core.errors import BandgateError, listing
from bandgate.data.folds import describe_split
from bandgate.init.draft import Draft, best_draft, guess_roles
from bandgate.study import Layout
from bandgate.study.json_schema import SCHEMA_FILE, schema_text
from bandgate.study.quantities import format_duration
from bandgate.study.remote import Remote, database_file

_WIDTH = 100
_STRONG_SHOWN = 5
_PLAIN = re.compile(r"(?:\.\./|/)*[A-Za-z_][\w./-]*", re.ASCII)
_SCORE_QUESTION = "A feature for now, but could be the `incumbent`, see the file"
_DELAY_QUESTION = "How long after a row is its label known?"
_OPTIONAL = (
    ("incumbent", "live_score", "the score in use today, which is then the one to beat"),
    ("amount", "eur", "also judge the value caught"),
    ("segments", "channel", "must not get worse"),
    ("weight", "sampling_weight", "if the rows are a sample: how many each stands for"),
    ("group", "customer_id", "rows that are kept and resampled together"),
    ("entity", "card_id", "if the budget counts these, not rows"),
    ("negatives", "unlabeled", "if a row that is not positive is merely unreviewed"),
)


def render(draft: Draft, data: str | dict[str, str], schema: str) -> str:
    """The study's file. The paths in `data` and `schema` are as seen from it."""
    head = [
        f"# yaml-language-server: $schema={schema}",
        "# Drafted by `bandgate init`. Every choice below is a guess for you to confirm.",
        f"name: {_scalar(draft.study.name)}",
        *_data(data),
    ]
    parts = [_problems, _reading, _label, _budget, _time, _history, _folds, _roles]
    parts += [_exclusions, _allow, _optional, _margins]
    blocks = [head, *(list(part(draft)) for part in parts)]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def summary(draft: Draft) -> str:
    """The draft's main choices, and its failed checks, for the terminal."""
    study, guesses = draft.study, draft.guesses
    leaks = [leak.column for leak in draft.leaks]
    identifiers = [name for name in study.exclude if name not in (*leaks, guesses.label_time)]
    hinted, delay = guesses.hints.get("time"), study.label_delay
    late = study.time and guesses.label_time
    positive = repr(guesses.positive) if study.negative is None else f"all but {study.negative!r}"
    live = guesses.hints.get("incumbent")
    facts = [
        ("Positive", f"{positive}, in {guesses.positives:,} of {guesses.rows:,} rows"),
        ("Split", describe_split(study) + (f" ({study.time!r})" if study.time else "")),
        ("Folds, since positives are few", str(study.folds or "")),
        ("History by", listing(study.history.key_columns) if study.history else ""),
        ("To answer in the file", _DELAY_QUESTION if study.history else ""),
        ("Id", repr(study.id) if study.id else ""),
        ("Could be the `label_time`, see the file", repr(late) if late else ""),
        ("Could be the time, see the file", repr(hinted) if hinted and not study.time else ""),
        (_SCORE_QUESTION, repr(live) if live and live not in study.never_features else ""),
        ("Dropped for blank labels", f"the newest {format_duration(delay)}" if delay else ""),
        ("Weight", repr(study.weight) if study.weight else ""),
        ("Budget", str(study.budget)),
        ("Numbers read as codes", listing(guesses.codes)),
        ("Could be codes, see the file", listing(_possible_codes(draft))),
        ("Excluded as leaks", listing(leaks)),
        ("Excluded as identifiers", listing(identifiers)),
        *(("To fix first", check.message) for check in draft.problems),
    ]
    return "\n".join(f"{label}: {text}" for label, text in facts if text)


def _data(data: str | dict[str, str]) -> list[str]:
    if isinstance(data, str):
        return [f"data: {_scalar(data)}"]
    return ["data:", *(f"  {key}: {_scalar(value)}" for key, value in data.items())]


def _problems(draft: Draft) -> Iterator[str]:
    for check in draft.problems:
        yield from _comment(f"To fix first: {check.message}")


def _reading(draft: Draft) -> Iterator[str]:
    if draft.study.columns:
        yield f"columns: {_list(draft.study.columns)}"
    if draft.guesses.infinite:
        yield from _comment(
            f"Infinite values in {listing(draft.guesses.infinite)} are read as missing."
        )
    if draft.guesses.codes:
        yield "# The columns under `text` are codes, so their numbers are learnt as categories."
    if possible := _possible_codes(draft):
        yield from _comment(
            f"The numbers in {listing(possible)} recur like codes, but count as quantities. If "
            "they name things, list them under `read.text` or `exclude`."
        )
    if stated := {key: value for key, value in draft.study.read if value}:
        yield "read:"
    for key, value in stated.items():
        yield f"  {key}: {_list(value) if isinstance(value, tuple) else _scalar(str(value))}"


def _possible_codes(draft: Draft) -> list[str]:
    """The keys of `history` are read as text already."""
    keys = draft.study.history.key_columns if draft.study.history else ()
    return [n for n in draft.guesses.possible_codes if n not in (*keys, *draft.study.exclude)]


def _label(draft: Draft) -> Iterator[str]:
    guesses = draft.guesses
    share = guesses.positives / guesses.rows
    text = f"{guesses.positives:,} of {guesses.rows:,} rows are positive ({share:.2%})."
    if guesses.positive_guessed:
        text += " The rarer of the label's values is taken for the one to catch."
    elif share > 0.5:
        text += " That is most of them: is the other value the one to catch?"
    yield from _comment(text)
    yield f"label: {_scalar(draft.study.label)}"
    if draft.study.negative is None:
        yield f"positive: {_scalar(guesses.positive)}"
    else:
        yield f"negative: {_scalar(draft.study.negative)}"


def _budget(draft: Draft) -> Iterator[str]:
    text = "The share of the rows that can be alerted, or with `time` a count such as 500/day."
    if not draft.problems:
        text += " This is the smallest usual one that the rows support. Put in your team's own."
    yield from _comment(text)
    yield f"budget: {draft.study.budget}"


def _time(draft: Draft) -> Iterator[str]:
    study = draft.study
    if draft.unused_time:
        yield from _comment(
            f"A split by {draft.unused_time!r} fails the checks, so it is not used."
        )
    if not study.time:
        yield from _comment(
            "Without `time` the rows are split at random, which flatters a model if things change "
            "over time. Every row needs one, and a count such as seconds needs `read.date_format`."
        )
        yield f"# time: {_scalar(draft.guesses.hints.get('time', 'created_at'))}"
        return
    yield "# The latest rows are held out. This should be when each row would have been scored."
    yield f"time: {_scalar(study.time)}"
    if study.label_delay:
        yield "# The newest rows have blank labels, and are dropped. Lengthen this if more are due."
        yield f"label_delay: {format_duration(study.label_delay)}"
    else:
        yield "# label_delay: 60d  # until a label is final, or 0d. Newer rows are dropped"
    if late := draft.guesses.label_time:
        yield f"# label_time: {_scalar(late)}  # seems to say when each positive became known"
    yield "# as_of: 2026-09-30  # when the labels were exported, if after the last row"


def _history(draft: Draft) -> Iterator[str]:
    """It never counts labels, since only the user knows when they became known."""
    if (history := draft.study.history) is None:
        return
    yield from _comment(
        "These keys recur, so each row gets features of their earlier rows. A model that uses them "
        "is scored with `--history FILE`."
    )
    remedy = (
        "If `label_delay` above is the true answer, remove `labels: false`"
        if history.labels is False
        else "Give the answer above, as `label_delay` or `label_time`"
    )
    yield from _comment(
        f"{_DELAY_QUESTION} {remedy}, and each key's known positives count too. Too short a delay "
        "is a leak."
    )
    yield "history:"
    yield f"  by: {_list(history.key_columns)}"
    if history.keep:
        yield f"  keep: {_list(history.keep)}  # these stay features as well"
    if history.of:
        yield f"  of: {_list(history.of)}  # numbers to average, and categories to count"
    yield "  # late: [score]  # numbers that are known only with the label, as history alone"
    if history.labels is False:
        yield "  labels: false"


def _folds(draft: Draft) -> Iterator[str]:
    if draft.study.folds:
        how = "each on later rows than it trains on" if draft.study.time else "by cross-fitting"
        yield f"# Positives are few, so several test sets are pooled, {how}."
        yield f"folds: {draft.study.folds}"


def _roles(draft: Draft) -> Iterator[str]:
    if draft.study.id:
        yield "# This names each row, so it must stay the same from one export to the next."
        yield f"id: {_scalar(draft.study.id)}"
    if draft.study.group:
        together = "resampled together" if draft.study.time else "kept in one split"
        yield f"# This identifier recurs, so its rows are {together}."
        yield f"group: {_scalar(draft.study.group)}"
    if draft.study.weight:
        yield "# Each row stands for this many."
        yield f"weight: {_scalar(draft.study.weight)}"


def _exclusions(draft: Draft) -> Iterator[str]:
    yield "# Every other column is a feature. Exclude all that is known only after the outcome."
    yield "exclude:" if draft.study.exclude else "# exclude: [chargeback_date]"
    evidence = {leak.column: leak.evidence for leak in draft.leaks}
    for name in draft.study.exclude:
        if name in evidence:
            yield from _comment(f"Seems derived from the outcome: it {evidence[name]}.", "  ")
            yield f"  - {_scalar(name)}"
        elif name == draft.guesses.label_time:
            yield f"  - {_scalar(name)}  # seems to follow the outcome"
        else:
            yield f"  - {_scalar(name)}  # looks like an identifier"


def _allow(draft: Draft) -> Iterator[str]:
    if strong := draft.strong[:_STRONG_SHOWN]:
        yield "# Strong, which honest columns can be. Allow those known when a row is scored."
        for one in strong:
            yield from _comment(f"{one.column!r} {one.evidence}.")
        yield f"# allow: {_list([one.column for one in strong])}"


def _optional(draft: Draft) -> Iterator[str]:
    study = draft.study
    yield "# Optional keys. `bandgate schema` describes them all."
    for key, example, meaning in _OPTIONAL:
        if key not in study.model_fields_set or not getattr(study, key):
            hint = draft.guesses.hints.get(key, example)
            yield f"# {key}: {_scalar(example if hint in study.exclude else hint)}  # {meaning}"


def _margins(draft: Draft) -> Iterator[str]:
    yield "# A challenger must gain one point of coverage. Or choose, before the first run:"
    yield "# gate: {min_relative_lift: 5%}  # gain this share of what the baseline catches"
    if draft.study.time:
        yield "# gate: {non_inferiority: 5%}  # for a refresh of the champion: lose less than this"


def _comment(text: str, indent: str = "") -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    start = f"{indent}# "
    return textwrap.wrap(printable, _WIDTH, initial_indent=start, subsequent_indent=start)


def _list(names: Sequence[str]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _scalar(text: str) -> str:
    """One line that any YAML reader takes for this text."""
    if _PLAIN.fullmatch(text) and yaml.safe_load(text) == text:
        return text
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    # Written as it is, a no-break space would be read as a plain one.
    return quoted.rstrip("\n").replace("\N{NO-BREAK SPACE}", "\\_")


_YAML_SUFFIXES = (".yaml", ".yml")
_MOST_STEPS_UP = 2


def draft_file(out: Path) -> Path:
    """`out` if it names a YAML file, or else the study in that folder."""
    return out if out.suffix.lower() in _YAML_SUFFIXES else out / "study.yaml"


def write_draft(table: Path | Remote, layout: Layout, file: Path) -> Draft:
    """Draft a study of `table` in `file`, with the schema for editors beside it."""
    if os.path.lexists(file):
        raise BandgateError(f"{file} exists, and is left as it is. Name another with --out.")
    draft = best_draft(Path(table), layout, guess_roles(Path(table), layout))
    text = render(draft, _seen_from(file.parent, table), SCHEMA_FILE)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        _create(file, text)
        with suppress(FileExistsError):
            _create(file.with_name(SCHEMA_FILE), schema_text())
    except OSError as error:
        raise BandgateError(
            f"{file}: it cannot be written ({error.strerror}). Name another with --out."
        ) from None
    return draft


def _create(file: Path, text: str) -> None:
    with file.open("x", encoding="utf-8") as opened:
        opened.write(text)


def _seen_from(folder: Path, table: Path | Remote) -> str | dict[str, str]:
    if isinstance(table, Path):
        return _relative_path(folder, table)
    _, file = database_file(table.url) or (None, None)
    if file and table.query and "${" not in table.url:
        return {"url": _relative_path(folder, file), "query": table.query}
    return table.written()


def _relative_path(folder: Path, table: Path) -> str:
    """A relative path if the table is near, so that the two can move together."""
    table, folder = table.parent.resolve() / table.name, folder.resolve()
    for steps, above in enumerate([folder, *folder.parents][: _MOST_STEPS_UP + 1]):
        if above.name and table.is_relative_to(above):
            relative = "../" * steps + table.relative_to(above).as_posix()
            if not relative.startswith("~"):
                return relative
    return table.as_posix()
