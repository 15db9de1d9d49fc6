"""Workers that are copies of their parent. The end-to-end tests kill and interrupt them."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest
import torch

from bandgate_tasks.parallelism import Parallelism
from bandgate_tasks.workers import Pool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


def draws_without_a_seed():
    return np.random.random(), torch.rand(1).item()  # noqa: NPY002


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_draw_numbers_of_their_own_and_end_with_their_pool():
    draws, workers = [], []
    with closing(Pool()) as pool:
        for _ in range(2):
            pool.fork(1)  # the newest worker is asked first
            draws.append(pool.call("draw", draws_without_a_seed))
            workers.append(psutil.Process(pool.call("pid", os.getpid)))
        assert [worker.cmdline() for worker in workers] == [psutil.Process().cmdline()] * 2

    assert len({number for each in draws for number in each}) == 4
    assert not any(worker.is_running() for worker in workers)


def test_a_process_with_threads_or_a_gpu_is_not_forked(monkeypatch):
    with ThreadPoolExecutor(1) as threads:
        assert not threads.submit(Parallelism(2, None, "cpu").can_fork).result()

    monkeypatch.setattr("threading.active_count", lambda: 1)
    assert [Parallelism(2, None, device).can_fork() for device in ("cpu", "cuda")] == [True, False]
