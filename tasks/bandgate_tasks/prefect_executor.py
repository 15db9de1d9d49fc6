"""A run's stages and fits as Prefect tasks.

Prefect's cache is off: it keys on a task's own source and on paths, so it would return stale
results after a file or a helper changed. The store reuses finished work instead. A stage's
arguments stay out of its task's parameters, so that no table reaches the server.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from bandgate.pipeline import R
from bandgate.state.home import leased
from bandgate_tasks.executor import CONNECTING, Do, Submit, WorkerExecutor, wait_on_dask
from bandgate_tasks.workers import Pool, Work

if TYPE_CHECKING:
    from distributed import Client


@task(task_run_name="{work.title}", cache_policy=NO_CACHE, persist_result=False)
def train_or_score(work: Work, do: Do) -> bytes:
    """Fit one model, or score the test rows with one."""
    return do(work)


class PrefectExecutor(WorkerExecutor):
    """Each stage is a task, and the checks of a study are the flow `preflight`."""

    def __init__(self, home: Path, study: str, pool: Pool | None = None) -> None:
        super().__init__(pool)
        self._home, self._study = home, study

    def stage(self, title: str, function: Callable[..., R], *arguments: object) -> R:
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

        @task(name=name, task_run_name=title, cache_policy=NO_CACHE, persist_result=False)
        def call() -> R:
            return function(*arguments)

        return call()

    def group(self, title: str, stages: Callable[[], R]) -> R:
        @flow(flow_run_name=lambda: title, persist_result=False)
        def preflight() -> R:
            with leased(self._home, self._study, str(flow_run.id)):
                return stages()

        return preflight()

    def _do_here(self, work: Work) -> bytes:
        return train_or_score(work, Work.do)

    def _in_threads(self, count: int, do: Do) -> Submit:
        """Prefect's own process pool would load Prefect in every worker."""
        threads: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=count)
        self._stack.enter_context(threads)
        return lambda work: threads.submit(train_or_score, {"work": work, "do": do}).result

    def _on_dask(self, address: str, do: Do) -> tuple["Client", Submit]:
        from prefect_dask import DaskTaskRunner

        cluster = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECTING})
        client = self._stack.enter_context(cluster).client

        def submit(work: Work) -> Callable[[], bytes]:
            future = cluster.submit(train_or_score, {"work": work, "do": do})
            return partial(wait_on_dask, client, future.wrapped_future, future.result)

        return client, submit
