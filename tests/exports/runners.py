"""Run exported controllers and rules, without any of the code that wrote them."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from exports import matiec
from exports.st_interpreter import load_functions

from umlrl.frontend.session import ShellSession
from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.passes import load_model

GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wconversion"]
STATUSES = ["monitoring", "reconfiguring", "degraded", "stopped"]


def encode_state(metadata, state):
    """Return `state` as the inputs of C and Structured Text, by the rules in docs/export.md."""
    inputs = []
    for variable in metadata.variables:
        value, names = state[variable.name], variable.domain.names
        if variable.domain.kind == "name":
            inputs.append(-1 if value is None else names.index(value) if value in names else 99)
        elif variable.domain.kind == "names" and variable.domain.ordered:
            inputs += [value.index(name) + 1 if name in value else 0 for name in names]
        elif variable.domain.kind == "names":
            inputs += [name in value for name in names]
        else:
            inputs.append(value)
    return inputs


def load_python(text, metadata, directory):
    def import_collections(name, *_):
        assert name == "collections"
        return __import__(name)

    namespace = {"__builtins__": {**__builtins__, "__import__": import_collections}}
    exec(compile(text, "controller.py", "exec"), namespace)
    return SimpleNamespace(**namespace)


def load_c(text, metadata, directory):
    (directory / "controller.c").write_text(text, encoding="utf-8")
    subprocess.run([*GCC, "-shared", "-fPIC", "-oc.so", "controller.c"], cwd=directory, check=True)
    types = {"int": ctypes.c_int, "long": ctypes.c_long, "double": ctypes.c_double}
    members = re.findall(r"^    (?:long )?(int|long|double) (in_\w+);", text, re.MULTILINE)
    fields = [(name, types[kind]) for kind, name in members]
    state_type = type("State", (ctypes.Structure,), {"_fields_": fields})
    prefix = re.search(r"^int (\w+)_action\(const", text, re.MULTILINE)[1]
    library = ctypes.CDLL(str(directory / "c.so"))
    action, decide = library[f"{prefix}_action"], library[f"{prefix}_decide"]
    decide.restype = _CDecision

    def call_decide(inputs, conditions):
        decision = decide(ctypes.byref(state_type(*inputs)), *conditions)
        return decision.action, decision.status

    def call_action(inputs):
        return action(ctypes.byref(state_type(*inputs)))

    return _NumericController(call_action, call_decide, text, metadata)


class _CDecision(ctypes.Structure):
    _fields_ = (("action", ctypes.c_int), ("status", ctypes.c_int))


def load_interpreted_st(text, metadata, directory):
    action, decide = load_functions(text).values()
    return _NumericController(
        lambda inputs: action(*inputs)[0],
        lambda inputs, conditions: decide(*inputs, *conditions),
        text,
        metadata,
    )


def load_compiled_st(text, metadata, directory):
    run_cycle = matiec.build_caller(text, directory)
    return _NumericController(
        lambda inputs: run_cycle(inputs)[0],
        lambda inputs, conditions: run_cycle([*inputs, *conditions])[1:],
        text,
        metadata,
    )


RUNNERS = {
    "python": ("python", load_python),
    "c": ("c", load_c),
    "blark": ("st", load_interpreted_st),
    "matiec": ("st", load_compiled_st),
}
"""The language that each runner takes, and its loader."""


def load_controller(runner, write_text, metadata, parent_directory):
    """Load what `write_text(language)` returns, as an object with `action` and `decide`."""
    language, load = RUNNERS[runner]
    if runner == "matiec":
        matiec.find_library_directory()
    # A path that was loaded before would give the library that was there before.
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    return load(write_text(language), metadata, directory)


class _NumericController:
    """Gives functions on numbers the interface of the Python export."""

    def __init__(self, action, decide, text, metadata):
        self._action, self._decide, self._metadata = action, decide, metadata
        self._permits = list(dict.fromkeys(re.findall(r"whether (.*) is valid", text)))
        self._names = dict(enumerate([*metadata.actions, "noAction"])) | {-1: None}

    def action(self, state, valid=()):
        return self._names[self._action(self._encode_inputs(state, valid))]

    def decide(self, state, valid=(), **conditions):
        flags = [conditions[name] for name in ("safe", "failed") if name in conditions]
        action, status = self._decide(self._encode_inputs(state, valid), flags)
        return self._names[action], STATUSES[status]

    def _encode_inputs(self, state, valid):
        return encode_state(self._metadata, state) + [name in valid for name in self._permits]


class RuleRunner:
    """A model with exported rules, whose object graph is set to each queried state."""

    def __init__(self, path, ocl):
        loaded = load_model(ModelSource(path, ocl=ocl))
        loaded.diagnostics.raise_errors()
        self.graph = loaded.instance.graph
        self.session = ShellSession(loaded.model, self.graph)
        self.call = re.search("and ask: (.*)", ocl.read_text("utf-8"))[1]
        self.objects = dict(self.graph.objects_by_name)

    def query_action(self, state, call=None):
        graph = self.graph
        links = {name: value for name, value in state.items() if self._find_end(name)}
        for association in {self._find_end(name).association for name in links}:
            for pair in graph.get_link_tuples(association):
                graph.remove_link(graph.find_link(association, pair, ()))
        for name in sorted(links, key=lambda name: state.get(f"{name}.position", 0)):
            end, owner, value = self._find_end(name), self.objects[name.split(".")[0]], links[name]
            for target in value if isinstance(value, list) else [value] * (value is not None):
                graph.add_link(
                    end.association, (owner, self.objects[target])[:: 1 if end.index else -1]
                )
        for name, value in state.items():
            owner, feature = name.split(".", 1)
            cls = self.objects[owner].cls
            for attribute in (
                attribute
                for attribute in cls.attributes + get_machine_attributes(cls)
                if attribute.name == feature
            ):
                literals = {
                    literal.name: literal for literal in getattr(attribute.type, "literals", ())
                }
                self.objects[owner].values[attribute] = (literals or self.objects).get(value, value)
        return self.session.evaluate(call or self.call).value

    def _find_end(self, name):
        owner, feature = name.split(".", 1)
        return self.objects[owner].cls.get_all_roles().get(feature)
