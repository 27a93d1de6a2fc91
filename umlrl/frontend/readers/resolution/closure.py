"""Translate open guards and behaviors, and assume the inputs, outputs and attributes they need."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from lark import Token, Tree

from umlrl.frontend.readers.imported_model import ImportedModel, abbreviate_text, format_table_name
from umlrl.frontend.readers.marks.applier import MarksApplier
from umlrl.frontend.readers.notations.c_like import (
    ForeignSyntaxError,
    ForeignTree,
    list_subtrees,
    parse_foreign,
    translate_foreign,
)
from umlrl.frontend.readers.notations.languages import LANGUAGE_DIAGRAM
from umlrl.frontend.readers.notations.translation import (
    CheckedText,
    build_type_lookup,
    check_or_translate,
    check_text,
    strip_brackets,
)
from umlrl.frontend.readers.resolution.assumed_members import AssumedMembers
from umlrl.frontend.readers.resolution.external_code import (
    is_external,
    is_reentrant_call,
    uses_external_code,
)
from umlrl.frontend.readers.resolution.foreign_text import ForeignText
from umlrl.frontend.readers.resolution.references import PathResolver
from umlrl.frontend.readers.resolution.splitting import (
    normalize_predicate,
    rewrite_condition,
    split_condition,
    split_statements,
)
from umlrl.frontend.readers.resolution.structured_text import normalize_statement
from umlrl.frontend.readers.resolution.type_inference import (
    NameUsage,
    get_literal_name,
    infer_table,
)
from umlrl.frontend.readers.resolution.usages import UsageCollector
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.ir.diagnostics import Assumption, Diagnostic, Diagnostics
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.text import Soil, Text
from umlrl.ir.model.types import BOOLEAN
from umlrl.runtime.core.assumptions import AssumptionKind

_SELF_PREFIX = re.compile(r"\A(?:this|THIS|self)(?:\.|->)")


def close_texts(
    texts: list[ForeignText], model: ImportedModel, applier: MarksApplier, diagnostics: Diagnostics
) -> Iterator[tuple[ForeignText, CheckedText]]:
    """Yield each open one of `texts` with its translation, which only a misspelling invalidates.

    Members are inferred for one class at a time, ancestors first, from all texts of that class.
    """
    members = AssumedMembers(model, applier, diagnostics)
    texts_by_class: dict[Class, list[ForeignText]] = defaultdict(list)
    for text in texts:
        texts_by_class[text.site.owner].append(text)
    for cls in sorted(texts_by_class, key=lambda cls: len(cls.get_linearization())):
        if not any(text.is_open for text in texts_by_class[cls]):
            continue
        usages: dict[str, NameUsage] = {}
        translators = [_OpenTextTranslator(text, members) for text in texts_by_class[cls]]
        for translator in translators:
            translator.collect_usages(usages)
        for usage in usages.values():
            if not usage.is_declared and (table := infer_table(usage)):
                members.add_member(cls, usage.name, table, usage.location)
        results = {
            translator.text: translator.translate_text()
            for translator in translators
            if translator.text.is_open
        }
        members.commit_members([checked.text for checked in results.values() if checked.is_valid])
        yield from results.items()


class _OpenTextTranslator:
    """Translates one text fragment by fragment. A fragment is a statement or a Boolean operand."""

    def __init__(self, text: ForeignText, members: AssumedMembers) -> None:
        self.text, self._members, self._site = text, members, text.site
        self._owner, self._location = text.site.owner, text.site.text.location
        self._is_statement = isinstance(text.site.text, Soil)
        # The text of a behavior that a diagram defines is only the diagram's name.
        self._is_diagram = self._is_statement and text.language == LANGUAGE_DIAGRAM
        self._errors: list[Diagnostic] = []

    def collect_usages(self, usages: dict[str, NameUsage]) -> None:
        """Add how the text uses names to `usages`, and record its misspelled names as errors."""
        condition = strip_brackets(self.text.source)
        fragments = self._split_statements() if self._is_statement else split_condition(condition)
        for fragment in fragments:
            if tree := self._parse_fragment(fragment):
                collector = UsageCollector(usages, self._build_resolver(), fragment, self._location)
                with suppress(RecursionError):
                    collector.visit_statement(tree)
                for name, intended_name in collector.misspellings:
                    message, hint = f"unknown name `{name}`", f"Did you mean `{intended_name}`?"
                    self._errors.append(Diagnostic("error", message, self._location, hint))

    def translate_text(self) -> CheckedText:
        """Return the translation, in which an input or output replaces each invalid fragment."""
        if self._errors:
            return CheckedText(self._site.text, self._errors, False)
        if self._is_statement:
            source = "; ".join(map(self._translate_statement, self._split_statements()))
        else:
            source = rewrite_condition(strip_brackets(self.text.source), self._translate_operand)
        return self._check_source(source)

    def _split_statements(self) -> list[str]:
        if self._is_diagram:
            return [self.text.source]
        statements = split_statements(self.text.source, self._parse_fragment)
        if not self.text.is_structured_text:
            return statements
        normalized = [normalize_statement(statement, self._owner) for statement in statements]
        for original, replacement in zip(statements, normalized, strict=True):
            if original != replacement:
                name = format_table_name(self._owner, original)
                before, after = abbreviate_text(original), abbreviate_text(replacement)
                message = f"`{before}` is read as `{after}`"
                assumption = Assumption(AssumptionKind.REPAIR, name, self._location, message)
                self._members.diagnostics.add_assumption(assumption)
        return normalized

    def _parse_fragment(self, fragment: str) -> ForeignTree | None:
        if not self._is_diagram:
            with suppress(ForeignSyntaxError):
                return parse_foreign(fragment, self.text.language, self._is_statement)
        return None

    def _translate_statement(self, statement: str) -> str:
        return self._translate_fragment(statement) or self._build_output_call(statement)

    def _translate_operand(self, operand: str) -> str:
        if source := self._translate_fragment(operand):
            return source
        predicate, is_negated = normalize_predicate(operand or self.text.source)
        name = self._build_resolver().get_attribute_name(predicate)
        attributes = self._owner.get_all_attributes()
        has_other_type = name in attributes and attributes[name].type is not BOOLEAN
        if has_other_type or name in self._owner.get_all_roles():
            name = f"{name} holds"
        if name not in attributes:
            table = {"type": "Boolean", "init": False, "Input": True}
            self._members.add_member(self._owner, name, table, self._location)
        return f"{'not ' * is_negated}self.{quote_name(name)}"

    def _translate_fragment(self, fragment: str) -> str | None:
        """Return the OCL or SOIL of `fragment`, or None if it has no closed translation."""
        if self._is_diagram:
            return None
        expected_type = self._site.expected_type
        if tree := self._parse_fragment(fragment):
            with suppress(ForeignSyntaxError, RecursionError):
                self._resolve_paths(tree, fragment)
                get_type = build_type_lookup(self._build_scope())
                source = translate_foreign(tree, expected_type, get_type)
                checked = self._check_source(source)
                if not checked.diagnostics and self._is_closed(checked):
                    return source
        text = self._build_text(fragment)
        checked = check_or_translate(text, "", self._build_scope(), expected_type)
        return checked.text.text if self._is_closed(checked) else None

    def _is_closed(self, checked: CheckedText) -> bool:
        model = self._members.model
        return checked.is_valid and not uses_external_code(checked.text, self._site, model)

    def _resolve_paths(self, node: ForeignTree, source: str) -> None:
        """Replace the undeclared paths and calls below `node` by their attributes and outputs."""
        for index, child in enumerate(node.children):
            if isinstance(child, Token):
                continue
            replacement = None
            if child.data == "call_statement":
                replacement = self._resolve_call(list_subtrees(child)[0], source)
            elif child.data == "path" and node.data != "call_statement":
                replacement = self._resolve_value(child, source)
            if replacement:
                node.children[index] = Tree("resolved", [Token("TEXT", replacement)])
            else:
                self._resolve_paths(child, source)

    def _resolve_value(self, path: ForeignTree, source: str) -> str | None:
        """Return the attribute or the enumeration literal that `path` denotes, if any."""
        reference = self._build_resolver().resolve_path(path, source)
        if reference.member is None:
            literal = get_literal_name(reference.name)
            return quote_name(literal) if literal in self._members.symbols.literals else None
        is_attribute = reference.member is self._owner.get_all_attributes().get(reference.name)
        return f"self.{quote_name(reference.name)}" if is_attribute else None

    def _resolve_call(self, path: ForeignTree, source: str) -> str | None:
        """Return the output that replaces the call `path`, or None if the call can stay."""
        operation = self._build_resolver().resolve_path(path, source, is_call=True).member
        call = source[path.meta.start_pos : path.meta.end_pos]
        if not isinstance(operation, Operation) or operation.is_query:
            return self._build_output_call(call)
        is_on_self = re.match(r"\w+\s*(\(|$)", _SELF_PREFIX.sub("", call))
        if is_on_self and is_reentrant_call(operation, self._site):
            return self._build_output_call(call)
        if is_external(operation):
            if operation.parameters:
                return self._build_output_call(call)
            table = {"Output": True}
            self._members.add_member(operation.owner, operation.name, table, operation.location)
        return None

    def _build_output_call(self, statement: str) -> str:
        """Return the call of the output that is named after `statement`, declaring it if needed."""
        name, operations = _SELF_PREFIX.sub("", statement.strip()), self._owner.get_all_operations()
        # With parentheses, the name differs from that of every operation and trigger.
        is_taken = name in operations and "Output" not in operations[name].marks
        name = abbreviate_text(f"{name}()" if name.isidentifier() or is_taken else name)
        if name not in operations:
            self._members.add_member(self._owner, name, {"Output": True}, self._location)
        return f"self.{quote_name(name)}()"

    def _check_source(self, source: str) -> CheckedText:
        return check_text(self._build_text(source), self._build_scope(), self._site.expected_type)

    def _build_text(self, source: str) -> Text:
        return type(self._site.text)(source, self._location)

    def _build_scope(self) -> NameScope:
        # It is not cached, since each assumed member replaces the symbol table.
        return NameScope.from_site(self._site, self._members.symbols)

    def _build_resolver(self) -> PathResolver:
        return PathResolver(self._build_scope(), ignore_case=self.text.is_structured_text)
