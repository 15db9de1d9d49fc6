"""Which columns of a study's tables are features, and in what types its `test` file is read."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bandgate.core.errors import BandgateError
from bandgate.data.dataset import Splitter
from bandgate.data.encoding import Encoding
from bandgate.data.loading import feature_columns, load_tables
from bandgate.study import Study

STEPS = np.arange(40)
TABLE = pd.DataFrame(
    {"row_number": STEPS, "amount": STEPS / 7, "nearly": 1 + STEPS * 1e-12, "y": STEPS % 2}
)


def study(data, **keys):
    return Study(name="s", data=data, label="y", budget="1%", **keys)


def features(study):
    table = load_tables(study)[0]
    encoding = Encoding.fit(table.frame, names=feature_columns(study, table.reading))
    return encoding.names, encoding.transform(table.frame).tolist()


@pytest.mark.parametrize("as_suite", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row_number", STEPS),
        ("Unnamed: 0", STEPS),
        ("Amount", TABLE["amount"]),
        ("nearly", TABLE["nearly"]),
    ],
)
def test_an_expectation_sees_its_column_and_changes_no_feature(save, name, values, as_suite):
    data = save(TABLE.to_csv())
    expect = {name: {"not_null": True}}
    if as_suite:
        expect = save(json.dumps({"expectations": [{"kwargs": {"column": name}}]}), "suite.json")

    assert features(study(data, expect=expect)) == features(study(data))
    for table in load_tables(study(data, test=data, expect=expect)):
        assert_array_equal(table.frame[name], values)


TRAINING = pd.DataFrame(
    {
        "flag": ["t", "f"] * 20,
        "limit": [f"{step + 1}.250" for step in STEPS],
        "rate": [f"{step + 1},5%" for step in STEPS],
        "due": "25/03/2024",
        "y": STEPS % 2,
    }
)


def test_the_test_file_is_read_in_the_types_of_the_data(save):
    test = save("flag,limit,rate,due,y\nTrue,12.500,7%,02/03/2024,1\n", "test.csv")
    frame = load_tables(study(save(TRAINING), test=test))[1].frame
    assert frame.iloc[0, :4].tolist() == ["t", 12_500, 0.07, pd.Timestamp("2024-03-02")]


@pytest.mark.parametrize("exclude", [[], ["new"]])
@pytest.mark.parametrize("value", ["web", "2024-03-02"])
def test_a_column_that_only_the_test_file_fills_is_no_feature(save, value, exclude):
    test = save(TABLE.assign(amount=STEPS + 9.5, new=value), "test.csv")
    made = study(save(TABLE.assign(new=None)), test=test, exclude=exclude)
    splitter = Splitter(made, load_tables(made))
    assert next(splitter.folds()).encoding.names == ("amount",)
    assert ("new" in splitter.refit().encoding.names) == (not exclude)


def test_a_test_file_in_another_unit_is_refused(save):
    test = save("flag,limit,rate,due,y\nt,12500,7,2024-03-02,1\n", "test.csv")
    with pytest.raises(BandgateError, match=r"test\.csv.*'rate'"):
        load_tables(study(save(TRAINING), test=test))
