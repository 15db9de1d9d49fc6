"""A model's life, by the commands: adopted, promoted, scored, and then the one to beat."""

from pathlib import Path

import pandas as pd
import yaml

from tests.studies import blurred
from tests.tables import payments, write_study


def test_an_adopted_model_is_promoted_and_later_runs_must_beat_it(run, bandgate, mlflow):
    study = write_study(payments(), arms=blurred(1))
    _, first = run(study)
    bandgate("score", "out/model", "payments.parquet", "--out", "gated.csv")
    assert (first["verdict"], first["model_version"], first["champion_version"]) == (
        "ADOPT",
        1,
        None,
    )
    assert mlflow.client.get_model_version("payments", "1").run_id == first["mlflow_run_id"]
    assert bandgate("score", "payments", "payments.parquet", "--out", "live.csv").code == 2

    assert bandgate("promote", "payments", "--reason", "signed off").code == 0
    assert bandgate("score", "payments", "payments.parquet", "--out", "live.csv").code == 0
    pd.testing.assert_frame_equal(pd.read_csv("live.csv"), pd.read_csv("gated.csv"))

    result, again = run(study)
    assert (result.code, again["baseline"], again["champion_version"]) == (3, "champion", 1)
    assert yaml.safe_load(Path("out/study.yaml").read_text())["gate"]["baselines"] == ["champion"]

    write_study(payments().drop(columns="channel"), arms=blurred(0))
    checked = bandgate("check", study)
    assert (checked.code, "needs 'channel', which" in checked.err) == (5, True)
