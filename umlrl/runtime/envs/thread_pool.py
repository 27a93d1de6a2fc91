"""Run a batch of environments on several threads, each with its own engine."""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from time import thread_time

import numpy as np
lazy from loky import cpu_count

from ..core.plant import Plant
from ..jit.engine import Engine
from ..jit.structs import StructView
from ..storage.arrays import Float32Array
from .batch import EnvironmentBatch, run_batch
from .mask_cache import MaskCache
from .observation import ObservationEncoder

_MIN_SECONDS_PER_THREAD = 150e-6
"""The least work for which it pays to wake a thread."""

_TIMING_INTERVAL = 16
"""On one thread only one run in this many is timed, since `thread_time` is a system call."""


class BatchThreadPool:
    """Runs `batch` on as many threads as its work justifies, up to `max_threads` or all cores.

    Attributes:
        state: A state that the caller may use between runs.
    """

    def __init__(
        self,
        plant: Plant,
        encoder: ObservationEncoder,
        batch: EnvironmentBatch,
        max_threads: int | None,
    ) -> None:
        self._plant, self._max_threads = plant, max_threads
        self._shape = len(batch.actions), encoder.width
        self._encoder = StructView(ObservationEncoder, encoder)
        self._batch = StructView(EnvironmentBatch, batch)
        self._workers: list[tuple[Engine, StructView]] = []
        self._executor: ThreadPoolExecutor | None = None
        self._start_fields: dict[str, object] = {}
        self._run_count = 0
        self._resize(1)
        self.state = self._workers[0][0].state

    def load_starts(self) -> None:
        """Install the start distribution. This is deferred, since building it can be slow."""
        if not self._start_fields:
            self._start_fields = dict(self._plant.start_distribution.state_fields)
            for engine, _ in self._workers:
                engine.set_fields(**self._start_fields)

    def run(self) -> Float32Array:
        """Apply the batch's actions, and return the observations in a new array."""
        observations = np.empty(self._shape, np.float32)
        self._encoder.set_fields(rows=observations)
        self._run_count += 1
        if self._worker_count == 1 and self._run_count % _TIMING_INTERVAL != 2:
            self._run_partition(0)
        else:
            total_seconds = self._run_partitions() * self._worker_count
            useful_count = min(int(total_seconds / _MIN_SECONDS_PER_THREAD), self._shape[0])
            self._resize(min(useful_count, self._thread_limit) if useful_count > 1 else 1)
        return observations

    def close(self) -> None:
        """Stop the threads. A later run starts them again."""
        if self._executor:
            self._executor.shutdown()
            self._executor = None

    @property
    def _thread_limit(self) -> int:
        return max(self._max_threads or _count_cores(), 1)

    def _resize(self, worker_count: int) -> None:
        self._worker_count = worker_count
        while len(self._workers) < worker_count:
            engine = Engine(self._plant, self._plant.create_state(), run_batch)
            engine.set_fields(**self._start_fields)
            self._workers.append((engine, StructView(MaskCache, MaskCache(self._plant.metadata))))

    def _run_partitions(self) -> float:
        """Run all partitions concurrently, and return the CPU seconds of this thread's."""
        futures = []
        for worker in range(1, self._worker_count):
            self._executor = self._executor or ThreadPoolExecutor(self._thread_limit - 1)
            futures.append(self._executor.submit(self._run_partition, worker))
        try:
            start_time = thread_time()
            self._run_partition(0)
            seconds = thread_time() - start_time
        finally:
            if futures:
                wait(futures)
        for future in futures:
            future.result()
        return seconds

    def _run_partition(self, worker: int) -> None:
        engine, mask_cache = self._workers[worker]
        size, worker_count = self._shape[0], self._worker_count
        start, stop = size * worker // worker_count, size * (worker + 1) // worker_count
        encoder, batch = self._encoder.address, self._batch.address
        engine.call_entry(encoder, batch, mask_cache.address, start, stop)


@cache
def _count_cores() -> int:
    """Count the cores that this process may use, also within a container's quota."""
    return int(cpu_count())
