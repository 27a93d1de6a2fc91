"""Link object code into this process, with llvmlite's public binding."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm

ENTRY_SYMBOL = "entry"


class CompiledFunction:
    """The entry point of a linked object file.

    Attributes:
        address: The address of the entry point, which is valid as long as this object lives.
        call: Calls it with integers and struct addresses, and releases the GIL meanwhile.
    """

    def __init__(self, object_code: bytes, parameter_count: int) -> None:
        self._linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
        self._linker.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._linker.finalize_object()
        self.address: int = self._linker.get_function_address(ENTRY_SYMBOL)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameter_count)
        self.call: Callable[..., int] = prototype(self.address)


def describe_host() -> tuple[str, str, str]:
    """Return the target triple, the CPU name and the CPU features of this machine."""
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def create_target_machine() -> llvm.TargetMachine:
    """Create LLVM's code generator for this machine."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = describe_host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=2, codemodel="jitdefault", jit=True)
