"""Open the worker pools that run trials: local processes, or a Dask cluster."""

import json
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import cloudpickle
import loky
lazy import distributed
lazy from distributed.client import ClosedClientError

from umlrl.runtime.core.plant import Plant
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.extras import require_extra
from umlrl.runtime.storage.progress import ProgressCallback
from umlrl.runtime.storage.signals import handle_signal
from umlrl.studies.remote import (
    PackagePayload,
    VersionMismatchError,
    run_trial,
    watch_parent_process,
)

CONNECT_TIMEOUT_SECONDS = 10
_RESUME_HINT = "Run the same command again to resume."


@dataclass(frozen=True)
class WorkerPool:
    """An executor whose workers have a plant's package."""

    executor: Executor
    package: Any
    """The `PackagePayload`, or Dask's future of it."""
    killed_worker_errors: tuple[type[Exception], ...] = ()
    """The errors for a trial that crashes every worker that runs it."""

    def submit_trial(
        self,
        function: Callable[..., Any],
        parameters: Mapping[str, Any],
        arguments: Mapping[str, Any],
    ) -> Future[str]:
        """Submit `function(plant, **arguments)` for the plant with `parameters`."""
        # A scheduler does not unpickle bytes, so it does not need the modules that the call uses.
        call = cloudpickle.dumps(partial(function, **arguments))
        return self.executor.submit(run_trial, self.package, json.dumps(parameters), call)

    def get_outcome(self, future: Future[str]) -> str | ModelError:
        """Return the JSON result of `future`, or an error that concerns only its trial."""
        try:
            return future.result()
        except VersionMismatchError:
            raise
        except ModelError as error:
            return error
        except MemoryError:
            return ModelError("There is not enough memory.")
        except self.killed_worker_errors:
            return ModelError("Each worker that tried it died, perhaps for lack of memory.")


def open_workers(
    plant: Plant,
    trial_count: int,
    jobs: int | None,
    scheduler: str | None,
    notify: ProgressCallback[str],
) -> AbstractContextManager[WorkerPool]:
    """Return a context manager for the cluster at `scheduler`, or else for `jobs` processes."""
    if scheduler is None:
        return _open_local_pool(PackagePayload.from_plant(plant), trial_count, jobs)
    return _open_cluster_pool(PackagePayload.from_plant(plant), scheduler, notify)


@contextmanager
def _open_local_pool(
    package: PackagePayload, trial_count: int, jobs: int | None
) -> Iterator[WorkerPool]:
    size = min(jobs or loky.cpu_count(), trial_count)
    # Each process has a core, so the libraries in it must not start a thread for every core.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # loky would mistake a large cached graph for a memory leak, and restart the process.
    environment = threads | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
    executor = loky.ProcessPoolExecutor(
        size, initializer=watch_parent_process, initargs=(os.getpid(),), env=environment
    )
    try:
        # The workers start here and inherit the ignored SIGINT, so only this process gets Ctrl-C.
        with handle_signal(signal.SIGINT, signal.SIG_IGN):
            executor.submit(int)
        yield WorkerPool(executor, package)
        executor.shutdown()  # Idle workers exit normally, so their libraries can clean up.
    except BrokenExecutor:
        raise ModelError(
            f"A worker process died, perhaps for lack of memory: try fewer --jobs. {_RESUME_HINT}"
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _open_cluster_pool(
    package: PackagePayload, address: str, notify: ProgressCallback[str]
) -> Iterator[WorkerPool]:
    require_extra("cluster", "A cluster", "distributed")
    example = "Expected an address such as tcp://10.0.0.5:8786."
    if not address.strip():  # Given none, Dask would start a cluster of its own.
        raise ModelError(f"The scheduler's address is empty. {example}")
    try:
        connect: Any = distributed.Client
        client = connect(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ValueError, OverflowError:
        raise ModelError(f"Invalid scheduler address `{address}`. {example}") from None
    except OSError:
        raise ModelError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            if not client.nthreads():
                notify(f"The scheduler at {address} has no workers yet. Waiting for one.")
            # Unlike scattered data, a task's result is recomputed if its worker is lost.
            package_future = client.submit(PackagePayload, *astuple(package))
            yield WorkerPool(
                client.get_executor(pure=False), package_future, (distributed.KilledWorker,)
            )
        except CancelledError, ClosedClientError:
            raise ModelError(
                f"Lost the connection to the scheduler at {address}. {_RESUME_HINT}"
            ) from None
