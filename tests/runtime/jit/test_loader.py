"""The cache key of object code covers all that is compiled, and nothing else."""

import sys
from types import ModuleType

import pytest

from umlrl.runtime.core import stepper
from umlrl.runtime.core.support import sampling
from umlrl.runtime.envs import mask_cache
from umlrl.runtime.envs.batch import run_batch
from umlrl.runtime.jit import loader
from umlrl.runtime.storage import cache

SOURCE = '''
from umlrl.runtime.core.buffers import Int32Buffer, Int64Buffer
from umlrl.runtime.core.support import sampling
LIMIT, TABLE = 3, [1, 2]
HELP = "usage"
class Row:
    size: int
    items: Int64Buffer
def clamp(x: int) -> int:
    """Clamp x."""
    return min(x, LIMIT) + TABLE[0] + sampling.SPLITMIX_GAMMA
def entry(row: Row) -> int:
    return clamp(row.size)
def unused() -> int:
    return 10
'''


@pytest.fixture
def compute_key(monkeypatch):
    def compute_source_key(source):
        monkeypatch.setitem(sys.modules, "sample", module := ModuleType("sample"))
        exec(source, vars(module))
        return loader.compute_function_key(None, module.entry)

    return compute_source_key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("min(x", "max(x"),
        ("= 3,", "= 4,"),
        ("[1, 2]", "[1, 5]"),
        ("x: int", "x: float"),
        ("items: Int64Buffer", "items: Int32Buffer"),
        ("size: int", "first: int\n    size: int"),
    ],
)
def test_key_changes_with_compiled_code_or_layout(compute_key, old, new):
    assert compute_key(SOURCE.replace(old, new)) != compute_key(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("usage", "help"), ("Clamp x.", "Limit x."), ("return 10", "return 20"), ("HELP", "\nHELP")],
)
def test_key_ignores_text_and_uncompiled_code(compute_key, old, new):
    assert compute_key(SOURCE.replace(old, new)) == compute_key(SOURCE)


def test_key_covers_attributes_of_modules(compute_key, monkeypatch):
    original_key = compute_key(SOURCE)
    monkeypatch.setattr(sampling, "SPLITMIX_GAMMA", 1)
    assert compute_key(SOURCE) != original_key


def test_key_covers_inlined_fields(example, monkeypatch):
    original_key = loader.compute_function_key(example("festo"), run_batch)
    monkeypatch.setattr(mask_cache, "MAX_MASK_CACHE_BYTES", 1)
    assert loader.compute_function_key(example("festo"), run_batch) != original_key


def test_kernel_key_ignores_other_runtime_sources(tank, monkeypatch):
    original_keys = tank.cache_key, loader.compute_function_key(tank, stepper.run_command)
    monkeypatch.setattr(cache, "compute_runtime_digest", lambda: "another runtime")
    monkeypatch.setattr("umlrl.runtime.core.plant.compute_runtime_digest", lambda: "another")
    assert (tank.cache_key, loader.compute_function_key(tank, stepper.run_command)) == original_keys


@pytest.mark.parametrize(
    ("target", "replacement"),
    [
        ("describe_host", lambda: ("i686-linux", "pentium4", "+sse2")),
        ("version", lambda _: "0.1"),
        ("llvmlite.__version__", "0.1"),
        ("__file__", stepper.__file__),  # The compiler then seems to have other sources.
    ],
)
def test_object_code_of_another_toolchain_is_not_loaded(tmp_path, monkeypatch, target, replacement):
    def load_object_code(compiled_code):
        monkeypatch.setattr(loader, "compile_entry", lambda *_: compiled_code)
        monkeypatch.setattr(loader, "_loaded", {})
        return loader.load_function(None, stepper.run_command)

    monkeypatch.setenv("UMLRL_CACHE", str(tmp_path))
    monkeypatch.setattr(loader, "_compute_toolchain_key", loader._compute_toolchain_key.__wrapped__)
    monkeypatch.setattr(loader, "CompiledFunction", lambda object_code, _: object_code)
    assert load_object_code(b"first") == load_object_code(b"again")
    monkeypatch.setattr(f"{loader.__name__}.{target}", replacement)
    assert load_object_code(b"other") == b"other"
