"""Compiles Structured Text with matiec's `iec2c`, and runs it cycle by cycle as a PLC does."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

COMPILER = shutil.which("iec2c")

_LOCATIONS = {"BOOL": "X{}.0", "DINT": "D{}", "LINT": "L{}", "LREAL": "L{}"}
_C_TYPES = {
    "BOOL": ctypes.c_uint8,
    "DINT": ctypes.c_int32,
    "LINT": ctypes.c_int64,
    "LREAL": ctypes.c_double,
}
_CONFIGURATION = """
CONFIGURATION plc
RESOURCE cpu ON processor
    TASK cyclic(INTERVAL := T#10ms, PRIORITY := 0);
    PROGRAM main WITH cyclic : caller;
END_RESOURCE
END_CONFIGURATION
"""
_RUNTIME = """
#include "iec_std_lib.h"
TIME __CURRENT_TIME;
BOOL __DEBUG;
#define __LOCATED_VAR(type, name, ...) type value##name; type *name = &value##name;
#include "LOCATED_VARIABLES.h"
"""


def find_library_directory():
    """Return matiec's `lib`: $MATIEC_LIB, or else the one beside the real `iec2c`."""
    if not COMPILER:
        pytest.skip("matiec's iec2c is not on PATH")
    directory = Path(os.environ.get("MATIEC_LIB") or Path(COMPILER).resolve().parent / "lib")
    if not (directory / "ieclib.txt").is_file():
        pytest.fail(f"{directory} has no ieclib.txt: set MATIEC_LIB to matiec's lib directory")
    return directory


class Program:
    """An export and a `PROGRAM caller`, compiled. `variables` has the located ones by name."""

    def __init__(self, export_text, caller_text, directory):
        library_directory = find_library_directory()
        (directory / "plc.st").write_text(export_text + caller_text + _CONFIGURATION, "utf-8")
        (directory / "runtime.c").write_text(_RUNTIME)
        subprocess.run([COMPILER, "-I", library_directory, "plc.st"], cwd=directory, check=True)
        options = ["-w", "-shared", "-fPIC", f"-I{library_directory / 'C'}", "-oplc.so"]
        sources = ["runtime.c", "plc.c", "cpu.c"]
        subprocess.run(["gcc", *options, *sources, "-lm"], cwd=directory, check=True)
        self._library = ctypes.CDLL(str(directory / "plc.so"))
        self._library.config_init__()
        self.variables = {
            name: _C_TYPES[type_].in_dll(self._library, f"value__{location.replace('.', '_')}")
            for name, location, type_ in re.findall(r"(\w+) AT %(\S+) : (\w+)", caller_text)
        }

    def run_cycle(self):
        self._library.config_run__(ctypes.c_ulong(0))


def build_caller(export_text, directory):
    """Return a function from inputs to the result of `action`, that of `decide`, and the status."""
    functions = re.findall(r"^FUNCTION (\w+).*?VAR_INPUT\n(.*?)^END_VAR", export_text, re.M | re.S)
    (action, action_inputs), (decide, decide_inputs) = (
        (name, dict(re.findall(r"^    (\w+) : (\w+);", block, re.M))) for name, block in functions
    )
    declarations = "\n".join(
        f"{name} AT %I{_LOCATIONS[type_].format(index)} : {type_};"
        for index, (name, type_) in enumerate(decide_inputs.items())
    )
    caller_text = f"""
        PROGRAM caller
        VAR
            {declarations}
            out_action AT %QD0 : DINT;
            out_decided AT %QD1 : DINT;
            out_status AT %QD2 : DINT;
        END_VAR
        out_action := {action}({", ".join(action_inputs)});
        out_decided := {decide}(
            {", ".join(f"{name} := {name}" for name in decide_inputs)}, status => out_status);
        END_PROGRAM
    """
    program = Program(export_text, caller_text, directory)
    variables = list(program.variables.values())

    def run_cycle(inputs):
        for variable, value in zip(variables, inputs, strict=False):
            variable.value = value
        program.run_cycle()
        return tuple(variable.value for variable in variables[-3:])

    return run_cycle
