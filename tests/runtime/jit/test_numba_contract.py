"""Check each internal of Numba on which `runtime/jit` relies, so that an upgrade names what broke.

Run this file first after changing the version of Numba or llvmlite. It imports `runtime/jit` only
inside tests, since a missing internal makes that import fail.
"""

import ast
import inspect
import pkgutil
import re
from importlib import import_module

import pytest
from paths import ROOT

from umlrl.runtime.core.buffers import Int64Buffer, allocate_words

CALLED_INTERNALS = {
    "bytecode:ByteCode.__init__": "self func_id",
    "bytecode:FunctionIdentity.from_function": "pyfunc",
    "callconv:create_error_model": "model_name context",
    "cgutils:alloca_once_value": "builder value",
    "cgutils:get_or_insert_function": "module fnty name",
    "cgutils:if_unlikely": "builder pred",
    "cpu:CPUContext.create_module": "self name",
    "cpu:CPUContext.get_constant_generic": "self builder ty val",
    "cpu:CPUContext.get_dummy_value": "self",
    "cpu:CPUContext.get_value_type": "self ty",
    "cpu:CPUContext.install_registry": "self registry",
    "cpu:CPUContext.push_code_library": "self lib",
    "cpu:CPUContext.refresh": "self",
    "cpu:CPUContext.subtarget": "self kws",
    "funcdesc:PythonFunctionDescriptor.from_specialized_function": (
        "func_ir typemap restype calltypes mangler inline noalias abi_tags"
    ),
    "imputils:lower_constant": "ty",
    "interpreter:Interpreter.interpret": "self bytecode",
    "interpreter:peep_hole_delete_with_exit": "func_ir",
    "ir:Block.find_insts": "self cls",
    "ir:StaticRaise.__init__": "self exc_class exc_args loc",
    "lowering:Lower.__init__": "self context library fndesc func_ir",
    "lowering:Lower.lower_normal_function": "self fndesc",
    "targetconfig:ConfigStack.enter": "self flags",
    "typed_passes:type_inference_stage": "typingctx targetctx interp args return_type",
    "typing.templates:infer_global": "val",
}
"""The leading parameters of the functions of `numba.core` that are called positionally."""

OVERRIDDEN_INTERNALS = {
    "callconv:CPUCallConv.decode_arguments": "self builder argtypes func",
    "callconv:CPUCallConv.decorate_function": "self fn",
    "callconv:CPUCallConv.get_function_type": "self restype argtypes",
    "callconv:CPUCallConv.return_user_exc": "self builder exc",
    "callconv:CPUCallConv.return_value": "self builder retval",
    "callconv:CPUCallConv._make_call_helper": "self builder",
    "cpu:CPUContext.get_function": "self fn sig _firstcall",
    "cpu:CPUContext.get_return_value": "self builder ty val",
    "cpu:CPUContext.load_additional_registries": "self",
    "cpu:CPUContext.pair_first": "self builder val ty",
    "cpu:CPUContext.pair_second": "self builder val ty",
    "interpreter:Interpreter.post_process": "self peepholes func_ir",
    "interpreter:Interpreter._remove_unused_temporaries": "self",
    "lowering:Lower._find_singly_assigned_variable": "self",
    "types:Callable.get_call_signatures": "self",
    "types:Callable.get_call_type": "self context args kws",
    "types:Callable.get_impl_key": "self sig",
    "typing:BaseContext.resolve_value_type": "self val",
    "typing:BaseContext._load_builtins": "self",
}
"""The same for overridden methods. If one were renamed, its override would silently be ignored."""

INTERNAL_ATTRIBUTES = {
    "interpreter:Assigner": ["unused_dests"],
    "interpreter:Interpreter": ["assigner", "current_block"],
    "lowering:BaseLower": ["blocks", "firstblk"],
    "lowering:Lower": ["_singly_assigned_vars"],
    "typing.templates:Registry": ["attributes", "functions", "globals"],
}
"""The instance attributes that are read or written."""

JIT_DIRECTORY = ROOT / "umlrl" / "runtime" / "jit"


def list_imports(path):
    """Return the dotted name of everything that the file `path` imports absolutely."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.partition(".")[0] in ("numba", "llvmlite")]


def test_only_the_jit_package_imports_numba_or_llvmlite():
    paths = [path for path in (ROOT / "umlrl").rglob("*.py") if path.parent != JIT_DIRECTORY]
    mentions = [path for path in paths if re.search(rb"numba|llvmlite", path.read_bytes())]
    assert [path for path in mentions if list_imports(path)] == []


@pytest.mark.parametrize(
    "name", sorted({name for path in JIT_DIRECTORY.glob("*.py") for name in list_imports(path)})
)
def test_imported_name_exists(name):
    pkgutil.resolve_name(name)


@pytest.mark.parametrize(("name", "parameters"), (CALLED_INTERNALS | OVERRIDDEN_INTERNALS).items())
def test_internal_function_keeps_its_parameters(name, parameters):
    expected = parameters.split()
    signature = inspect.signature(pkgutil.resolve_name(f"numba.core.{name}"))
    assert list(signature.parameters)[: len(expected)] == expected


@pytest.mark.parametrize(("name", "attributes"), INTERNAL_ATTRIBUTES.items())
def test_internal_class_keeps_its_attributes(name, attributes):
    assert set(attributes) <= set(pkgutil.resolve_name(f"numba.core.{name}").__static_attributes__)


class Cells:
    size: int
    items: Int64Buffer

    def __init__(self):
        self.size, (self.items, _) = 0, allocate_words(1)


def multiply_cell(cells: Cells, factor: int) -> int:
    cells.size += 1
    return cells.items[0] * factor


def increment_number(number: int) -> int:
    return number + 1


def use_assignment_expression(number: int) -> int:
    return incremented if (incremented := increment_number(number)) else -7


def divide_numbers(dividend: int, divisor: int) -> int:
    return dividend / divisor > 1e300


def call_compiled(function, *arguments):
    return import_module("umlrl.runtime.jit.loops").call_compiled(function, *arguments)


@pytest.fixture
def llvm_text(monkeypatch):
    """Return the unoptimized LLVM module of `multiply_cell`."""
    compiler, modules = import_module("umlrl.runtime.jit.compiler"), []
    build_module = compiler.ModuleBuilder.build_module

    def record_module(self, function):
        modules.append(str(module := build_module(self, function)))
        return module

    monkeypatch.setattr(compiler.ModuleBuilder, "build_module", record_module)
    compiler.compile_entry(None, multiply_cell)
    return modules[0]


def test_products_may_overflow(llvm_text):
    assert re.findall(r"= mul (\w+)", llvm_text) == ["i64"], "the random generator needs wrapping"


def test_struct_accesses_have_alias_metadata(llvm_text):
    assert llvm_text.count("!tbaa") == 4


def test_module_does_not_use_the_numba_runtime(llvm_text):
    assert re.findall(r"^declare .*", llvm_text, re.MULTILINE) == []


def test_assignment_expression_keeps_its_value():
    assert [call_compiled(use_assignment_expression, n) for n in (4, -1)] == [5, -7]


def test_division_by_zero_does_not_raise():
    assert call_compiled(divide_numbers, 1, 0) == 1
