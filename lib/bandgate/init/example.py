"""The example: which of the 336,776 flights out of New York in 2013 were cancelled?

The data are from the US Bureau of Transportation Statistics, compiled by Hadley Wickham as
`nycflights13` (CC0).
"""

from importlib import metadata
from pathlib import Path

import pandas as pd

import bandgate
from bandgate.core.digests import file_digest
from bandgate.core.errors import BandgateError
from bandgate.io.times import wall_clock
from bandgate.io.writers import write_table
from bandgate.study import ReadOptions

_PACKAGE = "nycflights13"
_EARLIER = {"a59ac3c134157d5c401bdc82cd415c9a4029ec0609c1f63015b737d4c86ca9f1"}
"""The digests of the example's study in earlier releases."""
_SCHEDULE = ["sched_dep_time", "sched_arr_time", "distance", "carrier", "origin", "dest"]
_WEATHER = [
    *("temp", "dewp", "humid", "precip", "pressure", "visib"),
    *("wind_dir", "wind_speed", "wind_gust"),
]


def flights() -> pd.DataFrame:
    """Each flight's schedule, the weather at its airport, and whether it was `cancelled`.

    `time_hour` is on New York's clock, so that a day is a local day. Columns that are known only
    after departure are left out.
    """
    schedule = pd.read_csv(_file("flights.csv.zip"), usecols=[*_SCHEDULE, "time_hour", "dep_time"])
    weather = pd.read_csv(_file("weather.csv"), usecols=[*_WEATHER, "origin", "time_hour"])
    table = schedule.merge(weather, how="left", on=["origin", "time_hour"], validate="many_to_one")
    instants = pd.to_datetime(table["time_hour"], utc=True)
    table["time_hour"] = wall_clock(instants, ReadOptions(time_zone="America/New_York"))
    table["weekday"] = table["time_hour"].dt.day_name()
    table["cancelled"] = table["dep_time"].isna().astype("int8")
    table = table.sort_values("time_hour", kind="stable", ignore_index=True)
    return table[["time_hour", *_SCHEDULE, "weekday", *_WEATHER, "cancelled"]]


def write_flights(path: Path) -> None:
    """Write the example's table."""
    write_table(flights(), path)


def _file(name: str) -> Path:
    """Found without importing the package, which would load all its tables."""
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        raise BandgateError(
            f"The example's data is not installed. Run `pip install {_PACKAGE}`."
        ) from None
    return Path(str(package.locate_file(f"{_PACKAGE}/data/{name}")))


def write_example(folder: Path) -> Path:
    """Put the flight study in `folder`, keeping what is there already, and return its file."""
    study, table = folder / "study.yaml", folder / "flights.parquet"
    text = (_configs() / "flights" / "study.yaml").read_bytes()
    try:
        if study.exists() and study.read_bytes() != text and file_digest(study) not in _EARLIER:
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
