"""Build a SOIL script for USE. Each command is executed as it is added, so the script replays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import StoredFeature
from umlrl.exports.bindings import AttributeChange, GraphBinding, GraphEdit, reload_instance
from umlrl.exports.rendering import EXPORT_SIGNATURE, escape_comment
from umlrl.exports.scripts.recorder import RecordedCall
from umlrl.frontend.session import ShellSession
from umlrl.frontend.syntax.parser import quote_name
from umlrl.interpreter.values import Object
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.text import Soil
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.core.support.arithmetic import REAL_TOLERANCE
from umlrl.runtime.core.variables import Value
from umlrl.runtime.storage.errors import ModelError
from umlrl.writers.objects import format_value_expression, write_soil
from umlrl.writers.ocl import OclPrinter, format_literal


class SoilScriptBuilder:
    """A script that starts by creating the instance. Its paths are relative to `directory`."""

    def __init__(self, build: Build, directory: Path, title: str, heading: Sequence[str]) -> None:
        self.spec, instance = build.get_compilation().spec, reload_instance(build)
        self._session = ShellSession(self.spec.model, instance.graph)
        signature = escape_comment(f"{EXPORT_SIGNATURE} from {self.spec.file_name}: {title}.")
        self._lines = [*(f"-- {line}" for line in (signature, *heading)), "reset"]
        if instance.files:
            path = Path(os.path.relpath(Path(instance.files[0]).resolve(), directory.resolve()))
            name = path.as_posix()
            self._lines.append(f'open "{name}"' if " " in name else f"open {name}")
        else:
            self._lines += write_soil(instance.graph).splitlines()
        self._deferred_features: dict[Object, frozenset[StoredFeature]] = {}
        """For each object with no call yet, the features that its completion transitions use."""
        self._add_ensembles()
        self.binding = GraphBinding(self.spec, instance.graph)
        self._shadowed_names = {
            parameter.name
            for cls in self.spec.model.classes
            for operation in cls.operations
            for parameter in operation.parameters
        } | {"self", "result"}
        self.unassignable = {
            name
            for name, location in self.binding.locations.items()
            if isinstance(location.feature, Attribute)
            and location.feature not in location.owner.cls.get_all_attributes().values()
        }
        """The variables that no command assigns: machine states, event timers, and existence."""
        self.timers = {name for name in self.unassignable if name.endswith((".elapsed", ".formed"))}
        """The variables that USE lacks: the timers, and `formed` where no class declares it."""

    def _add_ensembles(self) -> None:
        graph, added = self.spec.objects.graph, self.spec.added_objects
        for obj in added:
            self._add_command(f"new {quote_name(obj.cls.name)}({format_literal(obj.name)})")
        for link in dict.fromkeys(link for obj in added for link in graph.get_links_of(obj)):
            ends = ", ".join(map(format_value_expression, link.participants))
            self._add_command(f"insert ({ends}) into {quote_name(link.association.name)}")

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in [*self._lines, "", "check"])

    def add_comment(self, text: str, is_heading: bool = False) -> None:
        """Add `text` as a comment. A heading follows a blank line."""
        self._lines += [*[""] * is_heading, f"-- {escape_comment(text)}"]

    def list_differences(self, values: Mapping[str, Value]) -> list[str]:
        """Return the variables whose values after the script differ from `values`."""
        binding = self.binding
        names = (name for name in values if name not in self.timers and binding.has_value(name))
        return [name for name in names if not _is_close(binding.read_variable(name), values[name])]

    def assign_values(self, values: Mapping[str, Value], heading: str = "") -> None:
        """Add the commands that assign `values`, under `heading` if there are any."""
        values = {name: value for name, value in values.items() if name not in self.unassignable}
        edits = self.binding.list_edits(values)
        if edits and heading:
            self.add_comment(heading, is_heading=True)
        for edit in edits:
            feature = edit.attribute if isinstance(edit, AttributeChange) else edit.association
            for target, features in self._deferred_features.items():
                if feature in features:
                    raise ModelError(
                        f"SOIL cannot reproduce the completion transition that `{target.name}` "
                        f"takes at creation: a script defers it to the first call, and `{feature}` "
                        "changes before that. Give it a trigger that is marked @Event."
                    )
            self._add_command(self._format_edit(edit))

    def add_calls(self, calls: Iterable[RecordedCall]) -> None:
        """Add the commands that reproduce `calls`, and verify the state after each."""
        for recorded in calls:
            self._add_call(recorded)
            self.binding.synchronize_objects(recorded.unclipped)
            if names := self.list_differences(recorded.unclipped):
                name, expected = names[0], recorded.unclipped[names[0]]
                raise ModelError(
                    f"SOIL cannot reproduce {recorded.call.name}: it leaves {name} at "
                    f"{self.binding.read_variable(name)}, and the plant has {expected}."
                )
            if recorded.after != recorded.unclipped:
                self.add_comment("The value is clipped to its range.")
                self.assign_values(recorded.after)

    def _add_call(self, recorded: RecordedCall) -> None:
        call, operation = recorded.call, recorded.call.behavior.operation
        if call in self.spec.completions:
            raise ModelError(
                f"`{call.target.name}` takes a change or completion transition, which no SOIL "
                "command does and USE does not have. Give it a trigger that is marked @Event."
            )
        if operation.implicit and call in self.spec.starts and not call.behavior.input:
            self._complete_creation(recorded)
            return
        target, *arguments = map(self._format_value, [call.target, *recorded.arguments])
        invocation = f"{quote_name(operation.name)}({', '.join(arguments)})"
        if call.target.cls.get_all_operations().get(operation.name) is not operation:
            self.assign_values(recorded.unclipped)  # It reconfigures an attribute.
        elif isinstance(operation.body, Soil) and self._is_self_destroying(recorded):
            self.add_comment("USE cannot destroy an object in its own operation, so it is inlined.")
            bindings = zip(operation.parameters, arguments, strict=True)
            names = {parameter.name: f"({argument})" for parameter, argument in bindings}
            lines = OclPrinter({"self": target} | names).format_statement(operation.body.statement)
            self._add_command(" ".join(map(str.strip, lines)))
        elif _is_executable(call.behavior):
            self._deferred_features.pop(call.target, None)
            self._add_command(f"{target}.{invocation}")
        else:
            self._add_command(f"openter {target} {invocation}")
            self.assign_values(recorded.unclipped)
            result = f" {self._format_value(recorded.result)}" if operation.result else ""
            self._add_command(f"opexit{result}")

    def _complete_creation(self, recorded: RecordedCall) -> None:
        """Take the completion transitions of a new object, which need no command."""
        target, effect = recorded.call.target, recorded.call.behavior.effect
        if self.list_differences(recorded.unclipped):
            self.add_comment(f"{target.name} takes a completion transition at creation.")
            variables = {"self": self.binding.objects[target.name]}
            call_graph = self.spec.call_graph
            self._session.interpreter.execute_statement(effect, variables)
            reads, writes = call_graph.get_reads(effect), call_graph.get_writes(effect)
            self._deferred_features[target] = reads.union(writes)

    def _is_self_destroying(self, recorded: RecordedCall) -> bool:
        target = recorded.call.target
        flag = self.spec.objects.pools.flags.get(target.cls)
        return flag is not None and not recorded.unclipped.get(f"{target.name}.{flag.name}", True)

    def _add_command(self, command: str) -> None:
        try:
            self._session.execute(command)
        except ModelError as error:
            raise ModelError(f"The script would fail at `!{command}`:\n{error}") from None
        self._lines.append(f"!{command}")

    def _format_edit(self, edit: GraphEdit) -> str:
        if isinstance(edit, AttributeChange):
            owner, value = self._format_value(edit.owner), self._format_value(edit.value)
            return f"{owner}.{quote_name(edit.attribute.name)} := {value}"
        verb, preposition = ("insert", "into") if edit.is_insertion else ("delete", "from")
        link = ", ".join(map(self._format_value, edit.participants))
        return f"{verb} ({link}) {preposition} {quote_name(edit.association.name)}"

    def _format_value(self, value: Any) -> str:
        """Return `value` as OCL. An object has its bare name, unless a variable may shadow that."""
        if isinstance(value, Object):
            if not self.binding.graph.has_object(value):
                value = self.binding.objects[value.name]
            name, is_shadowed = quote_name(value.name), value.name in self._shadowed_names
            if not is_shadowed and self._session.evaluate(name).value is value:
                return name
        return format_value_expression(value)


def _is_executable(behavior: Behavior) -> bool:
    """Return whether a plain call has the whole effect of `behavior`, by a body or a machine."""
    operation = behavior.operation
    machines = {transition.source.region.machine for transition in behavior.transitions}
    has_behavior = any(operation.implicit or machine.list_behaviors() for machine in machines)
    return has_behavior or isinstance(operation.body, Soil)


def _is_close(actual: Value, expected: Value) -> bool:
    if isinstance(expected, float) and isinstance(actual, int | float):
        return abs(actual - expected) <= REAL_TOLERANCE * max(1.0, abs(expected))
    return actual == expected
