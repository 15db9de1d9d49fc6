"""The supported Pythons, and what `make setup` asks of stand-ins for Python and pip."""

import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.manual import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHONS = [each.split()[-1] for each in PROJECT["classifiers"] if "Python ::" in each]
RANGE = f"Python {PYTHONS[0]} to {PYTHONS[-1]}"

PYTHON = """#!/bin/sh
case $1 in
-c) exec {real} -c "import sys; sys.modules['pip'] = sys; sys.version_info = (3, {minor}); $2" ;;
-m) echo "venv {minor}" >> calls; mkdir -p .venv/bin; cp $0 .venv/bin/python; cp pip .venv/bin ;;
esac
"""
PIP = """#!/bin/sh
echo "${*#*requirements.lock }" >> calls
case $* in *--no-index) test -e on-disk ;; *unreachable) false ;; esac
"""


def test_the_stated_pythons_are_those_that_the_dependencies_allow():
    def allowed(*specifiers):
        return list(SpecifierSet(",".join(specifiers)).filter(f"3.{n}" for n in range(7, 30)))

    needed = (metadata.metadata(Requirement(each).name) for each in PROJECT["dependencies"])
    theirs = allowed(*(each.get("Requires-Python", "") for each in needed))

    assert allowed(PROJECT["requires-python"]) == PYTHONS
    assert theirs[-1] == PYTHONS[-1]
    for page in ("README.md", "docs/operations.md"):
        assert RANGE in (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def make(workdir):
    """`make setup` with these minor versions on PATH: its errors, and what it called."""
    Path("bin").mkdir()
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, ".")
    for tool in ("make", "sed", "touch", "mkdir", "cp"):
        Path("bin", tool).symlink_to(shutil.which(tool))

    def script(path, text):
        Path(path).write_text(text)
        Path(path).chmod(0o755)

    def run(pythons, *settings):
        script("pip", PIP)
        Path("calls").write_text("")
        for name, minor in pythons.items():
            script(f"bin/{name}", PYTHON.format(real=sys.executable, minor=minor))
        command, env = ["make", "setup", *settings], {"PATH": str(workdir / "bin")}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert Path(".venv/.ready").exists() == (done.returncode == 0) == (not done.stderr)
        return done.stderr, Path("calls").read_text().splitlines()

    return run


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"python3": 13, "python3.11": 11}, 13),
        ({"python3": 15, "python3.10": 10, "python3.14": 14}, 14),
        ({"python3": 9, "python": 12}, 12),
    ],
)
def test_make_picks_a_supported_python(make, pythons, chosen):
    assert make(pythons)[1][0] == f"venv {chosen}"


@pytest.mark.parametrize(
    ("pythons", "settings"),
    [({}, []), ({"python3": 15}, []), ({"python3": 12, "old": 10}, ["PYTHON=old"])],
)
def test_make_says_which_pythons_it_needs(make, pythons, settings):
    errors, calls = make(pythons, *settings)

    assert (RANGE in errors, calls) == (True, [])


@pytest.mark.parametrize(
    ("settings", "on_disk", "from_an_index"),
    [
        ([], False, ["torch --index-url https://download.pytorch.org/whl/cpu"]),
        (["TORCH_INDEX="], False, ["torch"]),
        ([], True, []),
    ],
)
def test_make_installs_torch_for_the_cpu_unless_asked(make, settings, on_disk, from_an_index):
    if on_disk:
        Path("on-disk").touch()

    calls = make({"python3": 12}, *settings)[1]
    assert calls == ["venv 12", "torch --no-index", *from_an_index, "--editable .[dev]"]


def test_make_does_not_fall_back_on_cuda_and_goes_on_in_the_same_environment(make):
    errors, calls = make({"python3": 12}, "TORCH_INDEX=unreachable")

    assert ("make TORCH_INDEX=URL" in errors, calls[-1].split()[-1]) == (True, "unreachable")
    assert make({"python3": 12})[1][0] == "torch --no-index"
