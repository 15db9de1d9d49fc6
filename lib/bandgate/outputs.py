"""The folder that a run or a comparison leaves, which never replaces a file of the user's."""

import secrets
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from bandgate.errors import BandgateError
from bandgate.judge.results import Verdict
from bandgate.names import safe_name
from bandgate.study.files import RESOLVED_HEADER

VERDICT, REPORT, STUDY, MODEL = "verdict.json", "report.html", "study.yaml", "model"


@dataclass(frozen=True, slots=True)
class Outputs:
    """verdict.json, report.html and, from a run, study.yaml and model/."""

    folder: Path

    @classmethod
    def under(cls, home: Path, study: str) -> Self:
        """A new folder among the study's runs, named so that they sort by time."""
        run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        return cls(home / "runs" / safe_name(study) / run)

    def require_usable(self, *, for_a_run: bool) -> None:
        """Refuse a folder that cannot be written, or in which a name is taken by other work."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
            replaced = [p for p in self.present() if for_a_run or p.name in (VERDICT, REPORT)]
            foreign = [path.name for path in replaced if not self._is_ours(path)]
        except OSError as error:
            raise BandgateError(
                f"{self.folder}: cannot write a folder here ({error.strerror}). "
                "Give another with --out."
            ) from None
        if foreign:
            raise BandgateError(
                f"{self.folder} holds a {foreign[0]} that bandgate did not write, and would now "
                "replace. Give another folder with --out."
            )

    def clear(self) -> None:
        """Remove an earlier run's files, so that its verdict cannot be taken for this one's."""
        self.require_usable(for_a_run=True)
        for path in self.present():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def present(self) -> list[Path]:
        """The outputs that exist. The verdict comes last, as the others are known by it."""
        paths = (self.folder / name for name in (MODEL, STUDY, REPORT, VERDICT))
        return [path for path in paths if path.exists()]

    def write_verdict(self, verdict: Verdict) -> None:
        """Write verdict.json, then the report."""
        from bandgate.report.html import render  # matplotlib is slow to import

        self.write(VERDICT, lambda path: path.write_text(verdict.to_json() + "\n", "utf-8"))
        self.write(REPORT, lambda path: path.write_text(render(verdict), "utf-8"))

    def write(self, name: str, make: Callable[[Path], object]) -> None:
        """Have `make` write the file or folder `name`, which appears whole or not at all."""
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".draft-") as scratch:
            make(Path(scratch) / name)
            (Path(scratch) / name).replace(self.folder / name)

    def _is_ours(self, path: Path) -> bool:
        if path.name == MODEL:
            return (path / "encoding.json").is_file() and (path / "learner").is_dir()
        if path.name == STUDY:
            return path.read_bytes().startswith(RESOLVED_HEADER.strip().encode())
        try:
            Verdict.from_json((self.folder / VERDICT).read_bytes(), path)
        except (BandgateError, OSError):
            return False
        return True
