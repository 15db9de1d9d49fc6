"""Writing the example study and its table."""

from pathlib import Path

import bandgate
from bandgate.data.example import write_flights
from bandgate.errors import BandgateError


def write_example(folder: Path) -> Path:
    """Put the flight study in `folder`, keeping what is there already, and return its file."""
    study, table = folder / "study.yaml", folder / "flights.parquet"
    text = (_configs() / "flights" / "study.yaml").read_bytes()
    try:
        if study.exists() and study.read_bytes() != text:
            raise BandgateError(f"{study} exists and is not the example. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        if not table.exists():
            write_flights(table)
        if not study.exists():
            study.write_bytes(text)
    except OSError as error:
        raise BandgateError(
            f"{folder}: cannot write a folder here ({error.strerror}). Name a new one."
        ) from None
    return study


def _configs() -> Path:
    """A wheel carries the examples inside the package; a checkout has them at its top."""
    package = Path(bandgate.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parents[1] / "configs"
