import pandas as pd
import pytest

from bandgate.data.encoding import Encoding
from bandgate.data.features import read_target
from bandgate.study import Study

ROWS = pd.DataFrame(
    {
        "x": [1.0, 2.0, 3.0],
        "at": ["2025-01-01 08:00", "2025-01-01 20:00", "2025-01-02 08:00"],
        "card": ["07", "7", "07"],
    }
)


@pytest.mark.parametrize("file", ["target.csv", "target.parquet"])
@pytest.mark.parametrize(
    ("roles", "clusters"),
    [
        ({"time": "at"}, [0, 0, 1]),
        ({"time": "at", "group": "card"}, [0, 1, 0]),
        ({"group": "absent"}, None),
        ({}, None),
    ],
)
def test_target_rows_are_clustered_by_group_or_else_by_day(tmp_path, file, roles, clusters):
    path = tmp_path / file
    ROWS.to_csv(path, index=False) if path.suffix == ".csv" else ROWS.to_parquet(path)
    study = Study(name="s", data=path, target=path, label="y", budget="1%", **roles)

    target = read_target(study, Encoding.fit(ROWS[["x"]]))

    assert target.features.tolist() == [[1], [2], [3]]
    assert (target.clusters if clusters is None else target.clusters.tolist()) == clusters
