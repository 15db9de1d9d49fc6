"""Writing the example study."""

from pathlib import Path

import pytest

from bandgate.core.errors import BandgateError
from bandgate.init.example import write_example


def test_a_study_that_cannot_be_read_is_a_reason_to_name_another_folder(tmp_path):
    (tmp_path / "study.yaml").mkdir()
    with pytest.raises(BandgateError, match="Name a new one"):
        write_example(tmp_path)


def test_an_earlier_releases_example_is_kept_unless_it_was_changed(tmp_path):
    text = (Path(__file__).parents[2] / "fixtures/release-0.1.0/example.yaml").read_bytes()
    (tmp_path / "flights.parquet").touch()
    (tmp_path / "study.yaml").write_bytes(text)
    assert write_example(tmp_path).read_bytes() == text
    (tmp_path / "study.yaml").write_bytes(text + b"seeds: 9\n")
    with pytest.raises(BandgateError, match="is not the example"):
        write_example(tmp_path)
