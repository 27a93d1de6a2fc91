"""The builder's kernel IR is well typed, and refers only to names that exist at run time."""

import inspect
import random
import shutil
from importlib import import_module

import pytest
from paths import MODELS, TESTS
from random_ocl import RandomOcl

from umlrl.codegen import symbols
from umlrl.codegen.ir.expressions import BOOL, FLOAT, INT, CallExpr, FieldExpr, KernelType
from umlrl.codegen.ir.statements import AssignStmt, ReturnStmt, walk_statements
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.core.buffers import get_struct_fields
from umlrl.runtime.core.state import State

SCALAR_TYPES = [BOOL, INT, FLOAT]
"""Each type widens to those after it."""


def is_assignable(source, target):
    if source in SCALAR_TYPES and target in SCALAR_TYPES:
        return SCALAR_TYPES.index(source) <= SCALAR_TYPES.index(target)
    return source is target


def get_support_parameter_types(name):
    function = getattr(import_module(symbols.SUPPORT_MODULE_BY_NAME[name]), name)
    *parameters, _ = inspect.get_annotations(function).values()
    return [KernelType(annotation.__name__) for annotation in parameters]


def assert_well_typed(path):
    kernel = build_model(ModelSource(path)).get_compilation().kernel
    signatures = {
        function.name: [KernelType.STATE, *(parameter.type for parameter in function.parameters)]
        for function in kernel.functions
    }
    for function in kernel.functions:
        for statement in walk_statements(function.body):
            if isinstance(statement, AssignStmt):
                assert is_assignable(statement.value.type, statement.target.type), statement
            elif isinstance(statement, ReturnStmt):
                assert is_assignable(statement.value.type, function.return_type), statement
        for call in function.walk_expressions():
            if isinstance(call, CallExpr) and call.function in symbols.SUPPORT_MODULE_BY_NAME:
                signatures[call.function] = get_support_parameter_types(call.function)
            if isinstance(call, CallExpr) and call.function in signatures:
                types = [argument.type for argument in call.arguments]
                assert all(map(is_assignable, types, signatures[call.function], strict=True)), call


@pytest.mark.parametrize("name", ["festo", "cartpole", "factory", "maintenance", "sysadmin"])
def test_example_is_well_typed(name):
    assert_well_typed(MODELS / name / f"{name}.use")


def test_random_model_is_well_typed(tmp_path):
    ocl = RandomOcl(random.Random(0))
    types = [ocl.sample_type() for _ in range(60)]
    queries = [ocl.make_checksum(ocl.sample_expression(type_, 2, {}), type_) for type_ in types]
    operations = [f"@Reward() q{index}() : Real = {query}" for index, query in enumerate(queries)]
    scope = {"p": "Part", "i": "Integer", "r": "Real", "b": "Boolean"}
    declarations = ", ".join(f"{name} : {type_}" for name, type_ in scope.items())
    operations += [
        f"op{index}() begin declare {declarations}; {ocl.sample_statement(2, scope)} end"
        for index in range(30)
    ]
    text = (TESTS / "codegen" / "zoo.use").read_text()
    (tmp_path / "zoo.use").write_text(text.replace("-- MORE OPERATIONS", "\n".join(operations)))
    shutil.copy(TESTS / "codegen" / "zoo.soil", tmp_path)
    assert_well_typed(tmp_path / "zoo.use")


def test_state_field_symbols_match_state():
    fields = get_struct_fields(State)
    for symbol in vars(symbols).values():
        if isinstance(symbol, FieldExpr):
            field = fields[symbol.name]
            assert field.is_buffer == (symbol.type not in SCALAR_TYPES), symbol
            assert (field.dtype == "float64") == (symbol.type in (FLOAT, KernelType.FLOAT_ARRAY)), (
                symbol
            )


def test_imported_names_exist_in_runtime():
    for name, module in symbols.SUPPORT_MODULE_BY_NAME.items():
        assert hasattr(import_module(module), name), name
