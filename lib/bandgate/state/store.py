"""A cache of folders, each addressed by the inputs and the code of the stage that wrote it."""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import count
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

import bandgate
from bandgate.core.digests import file_digest, fingerprint, folder_digest

_MANIFEST, _DRAFT, _LOCK = "manifest.json", ".draft", ".lock"
_NEARLY_FULL = 1_000_000  # bytes


@dataclass(frozen=True, slots=True)
class Ref:
    """A stored folder. `content` digests its files, so later steps key on what it holds."""

    step: str
    key: str
    content: str
    seconds: float
    reused: bool


@dataclass(frozen=True, slots=True)
class Pruned:
    """The size in bytes of each entry that was removed, and of each that was kept."""

    removed: list[int]
    kept: list[int]


@dataclass(frozen=True, slots=True)
class Store:
    """The cache under a home. Entries written before the time `not_before` are made again."""

    home: Path
    not_before: float = 0.0

    def path(self, ref: Ref) -> Path:
        """The folder that `ref` stands for."""
        return self._root / ref.step / ref.key

    def find(self, step: str, inputs: Mapping[str, object]) -> Ref | None:
        """The entry for these inputs, if a sound one exists."""
        entry = self._entry(step, inputs)
        if not entry.exists():  # rather than wait for a run that is making it
            return None
        with _locked(entry):
            return self._find(entry)

    def ensure(
        self, step: str, inputs: Mapping[str, object], build: Callable[[Path], object]
    ) -> Ref:
        """The entry for these inputs. `build` fills an empty folder unless a sound one exists.

        An entry appears whole or not at all, so an interrupted run resumes by running again.
        """
        entry = self._entry(step, inputs)
        with _locked(entry):
            return self._find(entry) or self._build(entry, build)

    @contextmanager
    def exclusive(
        self, step: str, inputs: Mapping[str, object], build: Callable[[Path], object]
    ) -> Iterator[Ref]:
        """As `ensure`, but no other run shares or prunes the entry during the block."""
        with ExitStack() as held:
            for copy in count():
                entry = self._entry(step, {**inputs, "copy": copy})
                with suppress(Timeout):
                    held.enter_context(_locked(entry, timeout=0))
                    break
            yield self._find(entry) or self._build(entry, build)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for the block, which `prune` removes if the process is killed."""
        entry = self._root / "scratch" / uuid4().hex
        try:
            with _locked(entry), _draft_of(entry) as draft:
                yield draft
        finally:
            _remove(entry.with_suffix(_LOCK))

    def discard(self, ref: Ref) -> None:
        """Remove an entry that is held by `exclusive`."""
        _remove(self.path(ref))

    def prune(self, unused_since: float, *, dry_run: bool = False) -> Pruned:
        """Remove the entries last used before that time, and what killed runs left half made."""
        pruned = Pruned([], [])
        for entry in sorted({path.with_suffix("") for path in self._root.glob("*/*")}):
            with suppress(Timeout), _locked(entry, timeout=0):
                stale = _last_used(entry) < unused_since
                for path in filter(Path.exists, (entry, entry.with_suffix(_DRAFT))):
                    goes = stale or path != entry
                    (pruned.removed if goes else pruned.kept).append(_size(path))
                    if goes and not dry_run:
                        _remove(path)
                if stale and not dry_run:
                    _remove(entry.with_suffix(_LOCK))
        return pruned

    @property
    def _root(self) -> Path:
        return self.home / "cache" / "v1"

    def _entry(self, step: str, inputs: Mapping[str, object]) -> Path:
        return self._root / step / fingerprint(inputs)[:32]

    def _find(self, entry: Path) -> Ref | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((entry / _MANIFEST).read_bytes())
            if manifest["written"] >= self.not_before and manifest["content"] == _content(entry):
                with suppress(OSError):  # another user's entry serves all the same
                    (entry / _MANIFEST).touch()
                seconds = float(manifest["seconds"])
                return Ref(entry.parent.name, entry.name, manifest["content"], seconds, reused=True)
        return None

    def _build(self, entry: Path, build: Callable[[Path], object]) -> Ref:
        with _draft_of(entry) as draft:
            started = time.perf_counter()
            build(draft)
            seconds = time.perf_counter() - started
            content = _content(draft)
            written = max(time.time(), self.not_before)  # a worker's clock may be behind
            manifest = {"content": content, "seconds": seconds, "written": written}
            (draft / _MANIFEST).write_text(json.dumps(manifest))
            _put_in_place(draft, entry, content)
        return Ref(entry.parent.name, entry.name, content, seconds, reused=False)


def _locked(entry: Path, timeout: float = -1) -> FileLock:
    entry.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(entry.with_suffix(_LOCK), timeout)


@contextmanager
def _draft_of(entry: Path) -> Iterator[Path]:
    draft = entry.with_suffix(_DRAFT)
    _remove(draft)
    draft.mkdir()
    try:
        yield draft
    except Exception as error:
        # NumPy and others report a full disk in words of their own, without its number.
        if shutil.disk_usage(entry.parent).free < _NEARLY_FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(entry.parent)) from error
        raise
    finally:
        _remove(draft)


def _put_in_place(draft: Path, entry: Path, content: str) -> None:
    """Files that would not change stay where they are, since another run may be reading them."""
    with suppress(OSError):
        if _content(entry) == content:
            (draft / _MANIFEST).replace(entry / _MANIFEST)
            return
    _remove(entry)
    draft.rename(entry)


def _content(entry: Path) -> str:
    return folder_digest(entry, without=_MANIFEST)


def _last_used(entry: Path) -> float:
    try:
        return (entry / _MANIFEST).stat().st_mtime
    except OSError:
        return 0.0


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


_LIBRARIES = (
    "bandgate",
    "lightgbm",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
    "torch",
)


@cache
def versions() -> dict[str, str]:
    """Each library's version, and under `source` a digest of bandgate's own files."""
    return {name: _installed(name) for name in _LIBRARIES} | {
        "source": source_digest(bandgate.__file__)
    }


def source_digest(module_file: str) -> str:
    """A digest of the Python files in the package that holds `module_file`."""
    root = Path(module_file).parent
    return fingerprint(
        {path.relative_to(root).as_posix(): file_digest(path) for path in root.rglob("*.py")}
    )


def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "absent"
