"""Compile a function and all that it calls into one LLVM module, which is optimized once."""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import compiler, funcdesc, targetconfig, typed_passes
from numba.core.compiler_lock import global_compiler_lock

from ..core.buffers import Int64Buffer
from ..core.plant import Plant
from ..core.state import State
from ..core.stepper import KERNEL_ERROR, run_command
from ..core.support.heuristic_requests import call_heuristic
from .control_flow import FunctionLowering
from .linker import ENTRY_SYMBOL, create_target_machine
from .numba_types import WORD, RangeType, StructType
from .structs import get_struct_class, read_constants
from .target import CalleeType, get_target_context, read_bytecode

_SCALAR_TYPES: dict[object, types.Type] = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    None: types.none,
}


def compile_entry(plant: Plant | None, function: Callable[..., int]) -> bytes:
    """Return object code whose only symbol calls `function`; see `loader.load_function`."""
    with global_compiler_lock, targetconfig.ConfigStack().enter(compiler.Flags()):
        module = ModuleBuilder(plant).build_module(function)
    machine = create_target_machine()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    tuning.loop_interleaving = False  # Most loops are over a few objects.
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    object_code: bytes = machine.emit_object(module)
    return object_code


def _emit_kernel_call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    address = signature.args[0].load_field(context, builder, values[0], "kernel_address")
    kernel_type = ir.FunctionType(WORD, [value.type for value in values])
    result = builder.call(builder.inttoptr(address, kernel_type.as_pointer()), values)
    context.call_conv.unwind_if(builder, builder.icmp_signed("==", result, WORD(KERNEL_ERROR)))
    return result


def _emit_callback(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    address = signature.args[0].load_field(context, builder, values[0], "heuristic_address")
    callback_type = ir.FunctionType(ir.VoidType(), [WORD])
    builder.call(builder.inttoptr(address, callback_type.as_pointer()), values[1:])
    return context.get_dummy_value()


def _emit_call(
    symbol: str, context: Any, builder: ir.IRBuilder, signature: Any, values: Any
) -> ir.Value:
    result, has_error = context.call_conv.emit_call(builder, symbol, signature, values)
    context.call_conv.unwind_if(builder, has_error)
    return result


class ModuleBuilder:
    """Builds one LLVM module. To Numba it is the code library into which functions are lowered."""

    def __init__(self, plant: Plant | None) -> None:
        self._plant = plant
        self._context = get_target_context()
        self._context.typing_context.declare_function = self.declare_function
        self._module = self._context.create_module(ENTRY_SYMBOL)
        self._helper_modules: list[ir.Module] = []
        self._struct_types: dict[type, StructType] = {}
        self._undefined: list[tuple[FunctionType, str, Any]] = []
        self._callees: dict[object, CalleeType] = {
            call_heuristic: CalleeType("heuristic", types.none, _emit_callback)
        }
        if not plant:
            signature = types.int64(self._resolve_type(State), types.int64, types.int64)
            self._callees[run_command] = CalleeType(
                "kernel", lambda *_: signature, _emit_kernel_call
            )

    def build_module(self, function: Any) -> llvm.ModuleRef:
        """Return the unoptimized module whose entry point calls `function`."""
        with self._context.push_code_library(self):
            self._define_entry(function)
            while self._undefined:
                self._define_function(*self._undefined.pop())
        # Numba tells LLVM that no product overflows, but those of the random generator do.
        module = llvm.parse_assembly(str(self._module).replace(" = mul nsw ", " = mul "))
        for helper_module in self._helper_modules:
            module.link_in(llvm.parse_assembly(str(helper_module)))
        for symbol in module.functions:
            if not symbol.is_declaration and symbol.name != ENTRY_SYMBOL:
                symbol.linkage = "internal"
        module.verify()
        return module

    def create_ir_module(self, name: str) -> ir.Module:
        """Return the one module. Numba calls this for each function that it lowers."""
        return self._module

    def add_ir_module(self, module: ir.Module) -> None:
        """Accept a module of Numba's own helper functions."""
        self._helper_modules.append(module)

    def declare_function(self, function: FunctionType) -> CalleeType:
        """Return the type of `function` from its annotations, and queue its definition."""
        if function not in self._callees:
            annotations = inspect.get_annotations(function, eval_str=True)
            *parameter_types, result_type = map(self._resolve_type, annotations.values())
            signature = result_type(*parameter_types)
            symbol = f"{function.__name__}.{len(self._callees)}"
            emit = partial(_emit_call, symbol)
            self._callees[function] = CalleeType(symbol, lambda *_: signature, emit)
            self._undefined.append((function, symbol, signature))
        return self._callees[function]

    def _resolve_type(self, annotation: Any) -> types.Type:
        if annotation in _SCALAR_TYPES:
            return _SCALAR_TYPES[annotation]
        if annotation is Int64Buffer:  # The only buffers that are passed are slices of the heap.
            return RangeType(self._resolve_type(State).get_field_type("heap"))
        struct_class = get_struct_class(annotation)
        if struct_class not in self._struct_types:
            self._struct_types[struct_class] = self._create_struct_type(struct_class)
        return self._struct_types[struct_class]

    def _create_struct_type(self, struct_class: type) -> StructType:
        plant = self._plant
        if not plant:
            return StructType(struct_class, "", {}, {})
        constants, columns = read_constants(struct_class, plant), {}
        if struct_class is State:
            constants["steps"], columns = plant.steps, plant.state_class.locate_columns()
        return StructType(struct_class, plant.cache_key, constants, columns)

    def _define_function(self, function: FunctionType, symbol: str, signature: Any) -> None:
        context, function_ir = self._context, read_bytecode(function)
        typemap, result_type, call_types, _ = typed_passes.type_inference_stage(
            context.typing_context, context, function_ir, signature.args, signature.return_type
        )
        descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            function_ir, typemap, result_type, call_types, lambda *_, **__: symbol, False, False, ()
        )
        FunctionLowering(context, self, descriptor, function_ir).lower_normal_function(descriptor)

    def _define_entry(self, function: FunctionType) -> None:
        context = self._context
        self.declare_function(function)
        [(_, symbol, signature)] = self._undefined
        entry_type = ir.FunctionType(WORD, map(context.get_value_type, signature.args))
        entry = ir.Function(self._module, entry_type, ENTRY_SYMBOL)
        builder = ir.IRBuilder(entry.append_basic_block())
        # A loop with the plant's code inlined works on copies of its structs. LLVM keeps those in
        # registers and drops most stores to them, which takes a third off a small plant's step.
        arguments, copies = list(entry.args), []
        for index, struct_type in enumerate(signature.args):
            if isinstance(struct_type, StructType) and self._plant and function is not run_command:
                original = entry.args[index]
                arguments[index] = copy = builder.alloca(WORD, len(struct_type.word_indices))
                struct_type.copy_fields(context, builder, original, copy, includes_buffers=True)
                copies.append((struct_type, copy, original))
        result, has_error = context.call_conv.emit_call(builder, symbol, signature, arguments)
        for struct_type, copy, original in copies:
            struct_type.copy_fields(context, builder, copy, original, includes_buffers=False)
        builder.ret(builder.select(has_error, WORD(KERNEL_ERROR), result))
