"""Where a run's fits are done: in this process, in worker processes, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from bandgate.core.errors import BandgateError, Unfinished
from bandgate.core.log import log
from bandgate.pipeline import A, Executor, R
from bandgate.state.home import Lease
from bandgate_tasks import workers
from bandgate_tasks.locations import without_credentials
from bandgate_tasks.parallelism import Parallelism
from bandgate_tasks.workers import Work

if TYPE_CHECKING:
    from distributed import Client, Future

Do = Callable[[Work], bytes]
Submit = Callable[[Work], Callable[[], bytes]]
"""Hands out a piece of work, and returns the call that waits for its result."""

CONNECTING = 10  # seconds
_POLLING, _WITHOUT_WORKERS = 5, 300  # seconds


class WorkerExecutor(Executor):
    """Its independent calls go to the workers that it has started, or else run here in turn.

    `pool` may hold worker processes that were started in advance.
    """

    def __init__(self, pool: workers.Pool | None = None) -> None:
        self._pool, self._stack = pool or workers.Pool(), ExitStack()
        self._submit: Submit = lambda work: partial(self._do_here, work)

    def start_workers(self, parallelism: Parallelism, lease: Lease) -> None:
        """Have `map` run side by side, until `close`."""
        if parallelism.dask:
            self._join_cluster(parallelism.dask, lease)
        elif parallelism.workers > 1:
            self.start_processes(parallelism.workers)

    def start_processes(self, count: int) -> None:
        """Have `map` run in so many worker processes, for each of which a thread waits."""
        self._submit = self._in_threads(count, self._pool.do)

    def map(self, function: Callable[[A], R], arguments: Mapping[str, A]) -> Iterator[R]:
        waits = [self._submit(Work(title, function, each)) for title, each in arguments.items()]
        return (Work.result(wait()) for wait in waits)

    def close(self) -> None:
        self._pool.close()  # first, since that releases the threads
        self._stack.close()

    def _do_here(self, work: Work) -> bytes:
        return work.do()

    def _in_threads(self, count: int, do: Do) -> Submit:
        threads = ThreadPoolExecutor(count)
        self._stack.callback(threads.shutdown, cancel_futures=True)
        return lambda work: threads.submit(do, work).result

    def _on_dask(self, address: str, do: Do) -> tuple["Client", Submit]:
        from distributed import Client

        client = self._stack.enter_context(
            Client(address, timeout=CONNECTING, set_as_default=False)
        )

        def submit(work: Work) -> Callable[[], bytes]:
            future = client.submit(do, work, pure=False)
            return partial(wait_on_dask, client, future, future.result)

        return client, submit

    def _join_cluster(self, address: str, lease: Lease) -> None:
        try:
            client, self._submit = self._on_dask(address, partial(workers.do_for, lease))
        except ModuleNotFoundError:
            raise BandgateError("Dask is not installed. Run `pip install prefect-dask`.") from None
        except (OSError, ValueError, TypeError) as error:
            raise BandgateError(
                f"No Dask scheduler answers at {without_credentials(address)} "
                f"({type(error).__name__}). Start it, or run without --dask and BANDGATE_DASK."
            ) from None

        @self._stack.callback
        def release() -> None:
            with suppress(Exception):  # the cluster may be what failed
                client.run(workers.release, on_error="ignore")


def wait_on_dask(client: "Client", future: "Future[Any]", result: Callable[[], R]) -> R:
    """Dask moves a dead worker's task to another, and without any would wait for ever."""
    last_worker, warned = time.monotonic(), False
    while True:
        with suppress(TimeoutError, CancelledError):
            future.exception(_POLLING)
        if future.done():
            return result()
        if client.nthreads():
            last_worker = time.monotonic()
        elif time.monotonic() - last_worker > _WITHOUT_WORKERS:
            raise Unfinished(
                f"The Dask cluster has had no worker for {_WITHOUT_WORKERS} s. Start one."
            )
        elif not warned:
            log.warning("warning: waiting for the Dask cluster to get a worker")
            warned = True
