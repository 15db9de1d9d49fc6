"""A cache of folders, each addressed by the inputs of the step that wrote it."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from bandgate.digests import fingerprint, folder_digest

_MANIFEST = "manifest.json"


@dataclass(frozen=True, slots=True)
class Ref:
    """A stored folder. `content` digests its files, so later steps key on what it holds."""

    step: str
    key: str
    content: str
    seconds: float
    reused: bool


@dataclass(frozen=True, slots=True)
class Store:
    """The cache under a home. Entries written before the time `not_before` are made again."""

    home: Path
    not_before: float = 0.0

    def path(self, ref: Ref) -> Path:
        """The folder that `ref` stands for."""
        return self._folder(ref.step) / ref.key

    def ensure(self, step: str, inputs: Mapping[str, object], build: Callable[[Path], None]) -> Ref:
        """The entry for these inputs. `build` fills an empty folder unless a sound one exists.

        An entry appears whole or not at all, so an interrupted run resumes by running again.
        """
        key = fingerprint(inputs)[:32]
        folder = self._folder(step)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{key}.lock"):
            return self._find(step, key) or self._build(step, key, build)

    def _folder(self, step: str) -> Path:
        return self.home / "cache" / "v1" / step

    def _find(self, step: str, key: str) -> Ref | None:
        entry = self._folder(step) / key
        try:
            manifest = json.loads((entry / _MANIFEST).read_bytes())
            if manifest["written"] >= self.not_before and manifest["content"] == _content(entry):
                return Ref(step, key, manifest["content"], manifest["seconds"], reused=True)
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return None

    def _build(self, step: str, key: str, build: Callable[[Path], None]) -> Ref:
        entry = self._folder(step) / key
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix=f".{key}-") as scratch:
            draft = Path(scratch) / "entry"
            draft.mkdir()
            started = time.perf_counter()
            build(draft)
            seconds = time.perf_counter() - started
            content = _content(draft)
            manifest = {"content": content, "seconds": seconds, "written": time.time()}
            (draft / _MANIFEST).write_text(json.dumps(manifest))
            shutil.rmtree(entry, ignore_errors=True)
            draft.rename(entry)
        return Ref(step, key, content, seconds, reused=False)


def _content(entry: Path) -> str:
    return folder_digest(entry, without=_MANIFEST)
