"""Import a generated package from its file contents, by way of the cache directory."""

import atexit
import importlib.util
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from ..storage.cache import compute_digest, evict_old_entries, get_cache_directory, touch_entry
from ..storage.files import write_atomically

_package_files: dict[str, Mapping[str, bytes]] = {}
_lock = threading.Lock()


def import_files(files: Mapping[str, bytes]) -> ModuleType:
    """Import the package that consists of `files`, under a name derived from their contents."""
    name = f"umlrl_{compute_digest(*files.values())}"
    with _lock:
        if name not in sys.modules:
            try:
                directory = get_cache_directory() / "packages" / name
                touch_entry(directory)
                if _write_files(directory, files):
                    evict_old_entries(directory)
            except OSError:
                # The cache is full or read-only. A debugger needs the files until the exit.
                directory = Path(tempfile.mkdtemp(prefix="umlrl-"))
                atexit.register(shutil.rmtree, directory, ignore_errors=True)
                _write_files(directory, files)
            _import_directory(name, directory)
            _package_files[name] = dict(files)
    return sys.modules[name]


def get_package_files(package_name: str) -> Mapping[str, bytes] | None:
    """Return the files of a package that `import_files` imported, or None for any other."""
    return _package_files.get(package_name)


def _write_files(directory: Path, files: Mapping[str, bytes]) -> bool:
    """Write the `files` that are missing or damaged, and return whether there were any."""
    has_written = False
    for name, data in files.items():
        with suppress(FileNotFoundError):
            if (directory / name).read_bytes() == data:
                continue
        write_atomically(directory / name, data)
        has_written = True
    return has_written


def _import_directory(name: str, directory: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, directory / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    # Python does not detect damaged bytecode, so none is reused.
    shutil.rmtree(directory / "__pycache__", ignore_errors=True)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        for module_name in list(sys.modules):
            if module_name.partition(".")[0] == name:
                del sys.modules[module_name]
        raise
