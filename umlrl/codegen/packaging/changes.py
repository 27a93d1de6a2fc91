"""Describe the differences between a package on disk and the one that replaces it."""

import ast
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from umlrl.runtime.core.metadata import MdpMetadata
from umlrl.runtime.storage.errors import ModelError, format_names

_COMPILED_MODULES = ("dynamics.py", "rewards.py")
_TASK_FUNCTIONS = ("penalize_invalid_action", "evaluate_termination")
"""These change only with the task, whose fields are compared instead."""
_CODE_SECTIONS = ("# Rejection codes", "# Runtime error codes", "# Reward parts of the task")
"""The headings in `spaces.py` that can follow the folded features."""
_MAX_LISTED_COUNT = 6


def describe_changes(directory: Path, new: MdpMetadata, files: Mapping[str, str]) -> list[str]:
    """Return a line, in the model's terms, for each change from the package in `directory`.

    `new` and `files` are the metadata and the sources of the package that replaces it.
    """
    try:
        old = MdpMetadata.load(directory / "process.json")
        names = (*_COMPILED_MODULES, "spaces.py")
        old_files = {name: (directory / name).read_text("utf-8") for name in names}
        old_functions, old_constants = _parse_functions(old_files), _parse_constants(old_files, old)
    except OSError, ValueError, TypeError, LookupError, SyntaxError, ModelError:
        return ["the old package could not be read, so there is nothing to compare with"]
    lines: list[str] = []
    for noun, before, after in (
        ("variable", _describe_ranges(old), _describe_ranges(new)),
        ("parameter", old.read_instance(old.parameters), new.read_instance(new.parameters)),
        ("action", dict.fromkeys(old.actions), dict.fromkeys(new.actions)),
        ("event", dict.fromkeys(old.events), dict.fromkeys(new.events)),
        ("invariant", dict.fromkeys(old.checks), dict.fromkeys(new.checks)),
        ("task", asdict(old.task), asdict(new.task)),
    ):
        for verb, present, absent in (("new", after, before), ("removed", before, after)):
            if keys := [key for key in present if key not in absent]:
                lines.append(f"{verb} {noun}: {format_names(keys)}")
        lines += _compare_values(noun, before, after)
    start_values = old.read_instance(old.variables), new.read_instance(new.variables)
    lines += _compare_values("start value", *start_values)
    new_functions = _parse_functions(files)
    for name, (label, code) in new_functions.items():
        if name in old_functions and old_functions[name][1] != code:
            lines.append(f"changed: {label}")
    if not lines or old.checks + old.actions == new.checks + new.actions:
        lines += _compare_values("constant", old_constants, _parse_constants(files, new))
    if not lines and (old.heap != new.heap or old_functions.keys() != new_functions.keys()):
        lines.append("changed: the links of the instance, or the set of conditions")
    return lines


def _compare_values(noun: str, old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Describe the keys that are in both `old` and `new`, with different values."""
    keys = [key for key in new if key in old and str(old[key]) != str(new[key])]
    changes = [f"{key}, from {old[key]} to {new[key]}" for key in keys[:_MAX_LISTED_COUNT]]
    if len(keys) > _MAX_LISTED_COUNT:
        changes.append(f"{len(keys) - _MAX_LISTED_COUNT:,} more")
    return [f"changed {noun}: {change}" for change in changes]


def _describe_ranges(metadata: MdpMetadata) -> dict[str, str]:
    domains = {variable.name: variable.domain for variable in metadata.variables}
    return {name: f"{d} (edge {d.edge})" if d.edge else str(d) for name, d in domains.items()}


def _parse_functions(files: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Map each generated function to its label, and its code without the quoted locations."""
    functions = {}
    for module in _COMPILED_MODULES:
        for node in ast.parse(files[module]).body:
            if isinstance(node, ast.FunctionDef) and node.name not in _TASK_FUNCTIONS:
                summary = (ast.get_docstring(node) or node.name).splitlines()[0]
                label = summary.split("  (")[0].rstrip(".")
                if " " in label:
                    label = label[0].lower() + label[1:]
                functions[node.name] = label, "\n".join(map(ast.dump, node.body[1:]))
    return functions


def _parse_constants(files: Mapping[str, str], metadata: MdpMetadata) -> dict[str, str]:
    """Map each folded feature, whose qualified name is a comment in `spaces.py`, to its values."""
    constants = {}
    for line in files["spaces.py"].splitlines():
        if line.startswith(_CODE_SECTIONS):
            break
        code, _, comment = line.partition("  # ")
        name, _, value = code.partition(" = ")
        if name.isupper() and "::" in comment:
            constants[comment] = format_names(list(map(str, metadata.tables.get(name, [value]))))
    return constants
