"""Run a trial in a worker, which may be on a machine without the user's files."""

import json
import os
import signal
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cloudpickle
import psutil

from umlrl.runtime.core.estimates import PACKAGED_ESTIMATES_FILE
from umlrl.runtime.core.packages import get_package_files
from umlrl.runtime.core.plant import Plant, import_package
from umlrl.runtime.storage.cache import compute_digest, compute_runtime_digest
from umlrl.runtime.storage.errors import ModelError


class VersionMismatchError(ModelError):
    """A worker has other code than that whose hash is in the keys of its results."""


@dataclass(frozen=True)
class PackagePayload:
    """A plant's generated package, serialized for a worker."""

    archive: bytes
    model_hash: str
    version: str
    shield: bool

    @classmethod
    def from_plant(cls, plant: Plant) -> PackagePayload:
        """Compress the package files and the current estimates of `plant`."""
        paths = [plant.directory / "process.json", *sorted(plant.directory.glob("*.py"))]
        contents = get_package_files(plant.package_name) or {p.name: p.read_bytes() for p in paths}
        files = {name: data.decode() for name, data in contents.items()}
        files.pop(PACKAGED_ESTIMATES_FILE, None)
        if plant.estimates.trees:
            files[PACKAGED_ESTIMATES_FILE] = plant.estimates.text
        archive = zlib.compress(json.dumps(files).encode())
        return cls(archive, plant.model_hash, hash_trial_code(), plant.shield is not None)


def run_trial(package: PackagePayload, parameters: str, call: bytes) -> str:
    """Run the pickled `call` on `package` with the JSON `parameters`, and return JSON."""
    return json.dumps(cloudpickle.loads(call)(_load_plant(package, parameters)))


@lru_cache(maxsize=2)
def _load_plant(package: PackagePayload, parameters: str) -> Plant:
    """Import the plant. It is cached, so that consecutive trials share its tables and graphs."""
    if package.version != hash_trial_code():
        raise VersionMismatchError("A worker has another version of umlrl. Install the same one.")
    files = json.loads(zlib.decompress(package.archive))
    plant = import_package({name: text.encode() for name, text in files.items()})
    if plant.model_hash != package.model_hash:
        raise VersionMismatchError(f"The package of {plant.metadata.name} changed after loading.")
    return plant.without_hooks().with_parameters(json.loads(parameters)).with_shield(package.shield)


@cache
def hash_trial_code() -> str:
    """Hash the source code that trials run, apart from the model and their own functions."""
    root = Path(__file__).parents[1]
    paths = sorted([*root.glob("studies/*.py"), *root.glob("advice/*.py")])
    return compute_digest(compute_runtime_digest(), *map(Path.read_bytes, paths))


def watch_parent_process(parent_pid: int) -> None:
    """Ignore Ctrl-C, and exit when the process `parent_pid` exits, even if it is killed."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
