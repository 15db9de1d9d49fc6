"""Saving the CPU time that a process of bandgate's own would spend on its libraries' imports."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bandgate_tasks.environment import set_defaults

ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

# Those that the `mlflow-skinny` package leaves out, and that MLflow imports wherever it finds them.
_OPTIONAL_FOR_MLFLOW = ("numpy", "pandas", "pyarrow", "scipy")

_is_own_process = False


def own_process() -> None:
    """Declare that this process is no program of the user's. Call it before NumPy is imported.

    Its matrices are too narrow for BLAS's threads, which would only spin, and its objects need no
    search for cycles at exit.
    """
    global _is_own_process
    _is_own_process = True
    set_defaults(ONE_BLAS_THREAD)
    atexit.register(gc.freeze)


@contextmanager
def importing() -> Iterator[None]:
    """For slow imports, whose objects never die: the garbage collector skips them, then and later.

    It also skips any cycle that is alive at the block's end, which must therefore hold no table.
    """
    if not (_is_own_process and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_mlflow_without_tables() -> None:
    """For a command that only reads and writes tags: MLflow without its support for DataFrames."""
    hidden = [name for name in _OPTIONAL_FOR_MLFLOW if _is_own_process and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails an import
    try:
        import mlflow  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
