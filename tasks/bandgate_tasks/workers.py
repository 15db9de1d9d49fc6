"""Worker processes, each doing one piece of work at a time on one thread.

The standard library's pool breaks as a whole when one worker dies, cannot stop a busy worker, and
leaves its workers running when the parent is killed.
"""

import os
import pickle
import queue
import socket
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, BinaryIO, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from bandgate.core.errors import BandgateError, Unfinished
from bandgate.core.log import log
from bandgate.state.home import Lease
from bandgate_tasks import children
from bandgate_tasks.children import Child
from bandgate_tasks.environment import configure_libraries
from bandgate_tasks.startup import ONE_BLAS_THREAD, own_process

_ONE_THREAD = ONE_BLAS_THREAD | {"OMP_NUM_THREADS": "1"}
_ATTEMPTS = 3
_Result = TypeVar("_Result")


class Work:
    """A call that any process can make.

    It and its result travel as bytes, which Prefect need not search and Dask need not import.
    """

    def __init__(self, title: str, function: Callable[[Any], Any], argument: object) -> None:
        self.title = title
        self._call = pickle.dumps((function, argument))
        self._module_path = list(sys.path)

    def do(self) -> bytes:
        """On one thread, since the number of threads changes how sums are rounded."""
        sys.path += [place for place in self._module_path if place not in sys.path]
        function, argument = pickle.loads(self._call)
        with threadpool_limits(1):
            return pickle.dumps(function(argument))

    @staticmethod
    def result(done: bytes) -> Any:
        return pickle.loads(done)


class Pool:
    """As many workers as there are calls at once. They start on demand and are used again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._all: list[Child] = []
        self._closed = False
        self._stop_all = weakref.finalize(self, _stop, self._all)

    def __reduce__(self) -> tuple[type["Pool"], tuple[()]]:
        """A copy has no workers. Prefect sends Dask a flow with all that it refers to."""
        return Pool, ()

    def fork(self, count: int) -> None:
        """Start workers now as copies of this process, which saves each of them its imports."""
        for _ in range(count):
            self._all.append(children.Forked(_serve_as_a_copy, siblings=self._all))
            self._idle.append(self._all[-1])

    def do(self, work: Work) -> bytes:
        """The result, or the error. If the worker dies, another takes over."""
        for _ in range(_ATTEMPTS):
            worker = self._take()
            try:
                result, error = _ask(worker, work)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                children.stop(worker)
                if not self._closed:
                    log.warning("warning: the worker on %s died", work.title)
                continue
            self._idle.append(worker)
            if error:
                raise error
            return result
        raise Unfinished(
            f"{work.title} ended its worker {_ATTEMPTS} times (code {worker.returncode}). If "
            "memory ran out, run again with fewer --workers."
        )

    def call(self, title: str, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Call a function that imports MLflow, which leaves this process's own MLflow alone."""
        return Work.result(self.do(Work(title, _configured, partial(function, *arguments))))

    def close(self) -> None:
        """Stop every worker, busy or not."""
        with self._lock:
            self._closed = True
        self._stop_all()

    def _take(self) -> Child:
        with self._lock:
            if self._closed:
                raise Unfinished("The run is ending.")
            if self._idle:
                return self._idle.pop()
            self._all.append(children.start(__name__, env=_ONE_THREAD))
            return self._all[-1]


def do_for(lease: Lease, work: Work) -> bytes:
    """On a long-lived Dask worker: use processes that imported the user's code for this run."""
    if lease.study() is None:
        raise BandgateError(
            f"The Dask worker on {socket.gethostname()} does not share {lease.home}. Set "
            "BANDGATE_HOME to a folder that every worker has at the same path."
        )
    return _pool_of(lease.run).do(work)


def release() -> None:
    """On a Dask worker: let go of the processes, which end as soon as they are idle."""
    _pool_of.cache_clear()


@lru_cache(maxsize=2)
def _pool_of(run: str) -> Pool:
    return Pool()


def _configured(call: Callable[[], object]) -> object:
    configure_libraries()  # MLflow reads its settings at import
    return call()


def _stop(workers: list[Child]) -> None:
    for worker in workers:
        children.stop(worker)


def _ask(worker: Child, work: Work) -> tuple[bytes, Exception | None]:
    assert worker.stdin and worker.stdout
    pickle.dump(work, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def _serve_as_a_copy() -> None:
    """Become like a new process. Copies would draw the same numbers for an unseeded learner."""
    os.environ |= _ONE_THREAD  # for libraries that are yet to be loaded
    log.handlers.clear()
    np.random.seed()  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    _serve()


def _serve() -> None:
    requests, replies = children.pipes_to_parent()
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    waiting: queue.SimpleQueue[Work] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    reply: tuple[bytes, Exception | None]
    while work := waiting.get():
        try:
            reply = work.do(), None
        except Exception as error:
            reply = b"", _portable(error)
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


def _listen(requests: BinaryIO, waiting: queue.SimpleQueue[Work]) -> None:
    try:
        with suppress(EOFError):
            while True:
                waiting.put(pickle.load(requests))
    finally:
        children.leave()


def _portable(error: Exception) -> Exception:
    """The error in a form that the parent can rebuild, with the worker's traceback as a note."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("".join(traceback.format_exception(error)))
    return copy


if __name__ == "__main__":
    own_process()
    _serve()
