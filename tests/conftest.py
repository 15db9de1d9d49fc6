import gc
import os
import sys
import tempfile
from dataclasses import dataclass

import pytest
from threadpoolctl import threadpool_limits

from bandgate_flows.cli import main
from bandgate_tasks.startup import ONE_BLAS_THREAD

# Prefect reads these once, at import. The tests must never reach a developer's own servers.
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="bandgate-tests-")
for _name in (
    *("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"),
    *("BANDGATE_HOME", "BANDGATE_DASK", "BANDGATE_DEVICE"),
):
    os.environ.pop(_name, None)
os.environ["BANDGATE_WORKERS"] = "1"  # starting workers takes longer than a small study's fits
os.environ |= ONE_BLAS_THREAD  # for the processes that tests start
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector would search the imported libraries' objects again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tests run side by side, where threads would only spin while they wait for a core."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory, and so an empty home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def bandgate(workdir, capfd):
    """Run a command line in this process."""

    def run(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert "Traceback" not in err
        return Result(code, out, err)

    return run
