"""The commands that help to write a study."""

from pathlib import Path


def init(folder: Path, /) -> None:
    """Write the example study and its table.

    Args:
        folder: Where to put study.yaml and the flights.
    """
    from bandgate.starting import write_example

    study = write_example(folder)
    print(f"Wrote {study}. Run it with: bandgate run {study}")


COMMANDS = (init,)
