"""A model's file of plain arrays: no pickle, and a format number."""

from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bandgate.core.errors import BandgateError, require_format

Part = TypeVar("Part")


def write_archive(path: Path, format_number: int, **parts: Any) -> None:
    """A part that is a dataclass gives an array for each field, named `part_field`."""
    arrays: dict[str, Any] = {}
    for name, part in parts.items():
        if is_dataclass(part) and not isinstance(part, type):
            arrays |= {f"{name}_{field}": array for field, array in asdict(part).items()}
        else:
            arrays[name] = part
    np.savez(path, format=format_number, **arrays)


class Archive(dict[str, Any]):
    """The arrays that `write_archive` wrote, in a format up to `format_number`."""

    def __init__(self, path: Path, format_number: int) -> None:
        try:
            with path.open("rb") as file:
                super().__init__(np.load(file, allow_pickle=False))
        except Exception as error:  # NumPy passes on whatever a damaged archive raises
            raise BandgateError(
                f"{path}: it cannot be read ({error}). Use the folder as a run left it."
            ) from error
        require_format(self["format"].item() if "format" in self else None, format_number, path)

    def part(self, name: str, kind: type[Part]) -> Part:
        """The dataclass that was written under this name."""
        return kind(*(self[f"{name}_{field.name}"] for field in fields(kind)))  # type: ignore[arg-type]
