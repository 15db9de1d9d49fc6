"""Download a study's champion for a process that does not import MLflow.

It reads `[home, study, refresh]` as JSON, and prints `{error}`, or `{champion, anchor}` with each
one's `[version, pack]` where there is one.
"""

import json
import sys
from pathlib import Path

from bandgate.core.errors import BandgateError
from bandgate_tasks.environment import configure_libraries
from bandgate_tasks.startup import importing, own_process


def _answer(home: str, study: str, refresh: bool) -> dict[str, object]:
    configure_libraries()  # MLflow reads its settings at import
    with importing():
        from bandgate_tasks.registry.runs import standing

    try:
        found = standing(Path(home), study, refresh=refresh)
    except BandgateError as error:
        return {"error": str(error)}
    roles = {"champion": found.champion, "anchor": found.anchor}
    return {role: [each.version, str(each.pack.folder)] for role, each in roles.items() if each}


if __name__ == "__main__":
    own_process()
    print(json.dumps(_answer(*json.load(sys.stdin))))
