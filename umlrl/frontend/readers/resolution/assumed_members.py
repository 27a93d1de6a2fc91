"""Add assumed attributes and operations to a model, each declared by a marks-file table."""

from collections.abc import Sequence

from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.frontend.readers.marks.applier import MarksApplier, find_named
from umlrl.frontend.readers.marks.marks_file import TomlTable, build_table
from umlrl.frontend.readers.resolution.external_code import is_external
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Assumption, Diagnostics, SourceLocation
from umlrl.ir.model.expressions import AttributeRead
from umlrl.ir.model.metamodel import Attribute, Class, Feature
from umlrl.ir.model.statements import Invocation, SetAttribute
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.runtime.core.assumptions import AssumptionKind


class AssumedMembers:
    """Adds members for the type checker to see, and keeps those that a final translation uses."""

    def __init__(
        self, model: ImportedModel, applier: MarksApplier, diagnostics: Diagnostics
    ) -> None:
        self.model, self._applier, self.diagnostics = model, applier, diagnostics
        self._pending: list[tuple[Feature, TomlTable, SourceLocation, bool]] = []
        """The uncommitted members, each with its table, its location and whether it is new."""
        self.symbols = SymbolTable(model)
        """The symbols of the model, with the members added so far."""

    def add_member(self, cls: Class, name: str, table: TomlTable, location: SourceLocation) -> None:
        """Apply `table` to the member `name` of `cls`, as the marks file would."""
        features: Sequence[Feature] = cls.operations if "Output" in table else cls.attributes
        is_new = find_named(features, name) is None
        if "Output" in table and self._is_ignored(cls, name):
            table = {"body": "", "Internal": True}  # A call of an ignored operation does nothing.
        getter = find_named(cls.operations, name)
        if "Input" in table and getter and not getter.is_query and is_external(getter):
            # The input replaces the operation's result, so the operation is not an action.
            table = table | {"Internal": True}
        marks_table = build_table(f"{cls}::{name}", table, location, self.diagnostics)
        self._applier.declare_member(marks_table, cls, name)
        feature = find_named(features, name)
        assert feature is not None
        self._pending.append((feature, table, location, is_new))
        self.symbols = SymbolTable(self.model)

    def commit_members(self, translations: list[Text]) -> None:
        """Record an assumption for each member that `translations` use, and remove the others."""
        used_features: set[Feature] = set()
        for text in translations:
            assert isinstance(text, Ocl | Soil) and text.tree is not None
            for node in text.tree.walk():
                if isinstance(node, AttributeRead | SetAttribute | Invocation):
                    used_features.add(
                        node.operation if isinstance(node, Invocation) else node.attribute
                    )
        for feature, table, location, is_new in self._pending:
            owner = feature.owner
            if is_new and feature not in used_features:
                owner.attributes = [member for member in owner.attributes if member is not feature]
                owner.operations = [member for member in owner.operations if member is not feature]
                continue
            self._record_assumption(feature, table, location)
            if is_new and isinstance(feature, Attribute) and "Input" not in table:
                # `init` lists inputs first, and confirming must not reorder the variables.
                owner.attributes.remove(feature)
                owner.attributes.append(feature)
        self._pending.clear()
        self.symbols = SymbolTable(self.model)

    def _is_ignored(self, cls: Class, name: str) -> bool:
        # An output is named after its whole call, such as `beep(3)`.
        return self._applier.is_member_ignored(cls, name.partition("(")[0].strip())

    def _record_assumption(
        self, feature: Feature, table: TomlTable, location: SourceLocation
    ) -> None:
        if not self._is_ignored(feature.owner, feature.name):
            self.diagnostics.add_assumption(build_member_assumption(feature, table, location))
        elif "body" not in table:
            message = f"this text uses `{feature}`, which is ignored"
            hint = "Ignore or replace the text too, or remove `ignore` from the member's table."
            self.diagnostics.add_error(location, message, hint)


def build_member_assumption(
    feature: Feature, table: TomlTable, location: SourceLocation
) -> Assumption:
    """Return the assumption that `table` declares `feature` an output, an input or an attribute."""
    name = str(feature)
    if "Output" in table:
        return Assumption(AssumptionKind.OUTPUT, name, location, f"`{name}`", {name: table})
    domain = str(getattr(feature, "type", ""))
    if "literals" in table:
        domain = ", ".join(table["literals"])
    elif isinstance(table.get("Input"), dict):
        domain = table["Input"]["values"].removeprefix("Sequence{").removesuffix("}")
    elif bounds := table.get("Range"):
        domain += f" from {bounds['min']} to {bounds['max']}"
    kind = AssumptionKind.INPUT if "Input" in table else AssumptionKind.ATTRIBUTE
    return Assumption(kind, name, location, f"`{name}`: {domain}", {name: table})
