"""Resolve each element and text of an imported model: supply, ignore, assume or report it."""

import re

from umlrl.frontend.readers.imported_model import (
    ImportedModel,
    UnresolvedElement,
    abbreviate_text,
    format_table_name,
)
from umlrl.frontend.readers.marks.applier import MarksApplier
from umlrl.frontend.readers.marks.marks_file import quote_toml
from umlrl.frontend.readers.notations.complete_ocl import apply_complete_ocl
from umlrl.frontend.readers.notations.languages import (
    is_c_family,
    is_ocl_or_soil,
    is_structured_text,
)
from umlrl.frontend.readers.notations.translation import (
    CheckedText,
    check_or_translate,
    quote_default_value,
    strip_result_prefix,
)
from umlrl.frontend.readers.resolution.external_code import uses_external_code
from umlrl.frontend.readers.resolution.foreign_text import (
    ForeignText,
    can_be_closed,
    has_structured_text,
)
from umlrl.frontend.readers.resolution.spelling import find_misspelling
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Assumption, Diagnostic, Diagnostics
from umlrl.ir.model.sites import TextSite, iter_text_sites
from umlrl.ir.model.text import Soil, Text
from umlrl.ir.model.types import ANY, BOOLEAN, STRING, get_element_type

# It imports Lark, which is slow to import and which few models need.
lazy from umlrl.frontend.readers.resolution.closure import close_texts

_OPTIONAL_ROLES = (
    *("invariant", "state invariant", "postcondition"),
    *("initial value", "derivation", "body"),
)
"""The roles of the OCL texts without which a model still runs."""


class ModelResolver:
    """Resolves a model in steps, which the loader calls in the order defined here."""

    def __init__(
        self, model: ImportedModel, applier: MarksApplier, diagnostics: Diagnostics
    ) -> None:
        self._model, self._applier, self._diagnostics = model, applier, diagnostics
        self._marks_file = applier.marks_file

    def prepare_model(self) -> None:
        """Apply the embedded OCL documents, and record which table names denote texts."""
        for cls, text in self._model.ocl_documents:
            message = "this constraint can't be read"
            element = UnresolvedElement(cls, text.text, text.location, message)
            if not self._marks_file.is_ignored(element.table_name):
                apply_complete_ocl(self._model, text, diagnostics := Diagnostics())
                if diagnostics.errors:
                    self._report_element(element, diagnostics.errors)
        self._link_call_triggers()
        self._record_text_table_names()

    def resolve_elements(self) -> None:
        """Resolve the unresolved elements, from the marks file or else by their defaults."""
        self._apply_tables(self._model.unresolved_elements)
        for element, remove_activity in self._model.do_activities:
            if self._is_replaced(element):
                remove_activity()
        self._link_call_triggers()
        self._replace_texts()

    def resolve_texts(self) -> None:
        """Type-check the imported texts. Foreign ones are translated, closed or omitted."""
        # Repairs may have added texts, which the marks file can name too.
        self._replace_texts()
        self._check_texts()
        activities = (element for element, _ in self._model.do_activities)
        self._apply_tables([*filter(self._is_replaced, activities)])
        self._report_unknown_types()

    def _is_replaced(self, activity: UnresolvedElement) -> bool:
        marks_file, name = self._marks_file, activity.table_name
        return marks_file.is_ignored(name) or marks_file.consume_value(name, "soil") is not None

    def _link_call_triggers(self) -> None:
        """Make a call trigger of each named trigger whose class has an operation of that name."""
        for machine in self._model.machines:
            operations = machine.owner.get_all_operations()
            for trigger in machine.iter_triggers():
                if trigger.kind == "named" and trigger.name in operations:
                    trigger.kind, trigger.operation = "call", operations[trigger.name]

    def _record_text_table_names(self) -> None:
        model, names = self._model, self._marks_file.text_table_names
        if self._marks_file.tables:
            names |= {element.table_name for element in model.unresolved_elements}
            names |= {element.table_name for element, _ in model.do_activities}
            names |= {format_table_name(cls, text.text) for cls, text in model.ocl_documents}
            names |= {format_table_name(site.owner, site.text.text) for site in self._list_sites()}

    def _list_sites(self) -> list[TextSite]:
        """Return the sites whose texts are not resolved yet."""
        model = self._model
        return [site for site in iter_text_sites(model) if site.text in model.text_languages]

    def _apply_tables(self, elements: list[UnresolvedElement]) -> None:
        marks_file, containers = self._marks_file, {*self._model.machines, *self._model.classifiers}
        for element in elements:
            name, keys = element.table_name, element.required_keys
            if element.container not in containers or marks_file.is_ignored(name):
                continue
            values = {key: text for key in keys if (text := marks_file.consume_value(name, key))}
            if not values:
                self._assume_default(element)
            elif len(values) < len(keys):
                self._report_element(element, [])
            else:
                with self._diagnostics.catch_errors():
                    element.apply_values(values)

    def _assume_default(self, element: UnresolvedElement) -> None:
        name, location, defaults = element.table_name, element.location, element.default_values
        entries: dict[str, str | bool] = {**defaults} or {"ignore": True}
        self._diagnostics.add_assumption(
            Assumption(element.assumption_kind, name, location, element.message, {name: entries})
        )
        if defaults:
            with self._diagnostics.catch_errors():
                element.apply_values({key: Text(text, location) for key, text in defaults.items()})

    def _replace_texts(self) -> None:
        """Replace or remove the texts that the marks file names, whether or not they are valid."""
        self._record_text_table_names()
        for site in self._list_sites() if self._marks_file.tables else ():
            name = format_table_name(site.owner, site.text.text)
            if self._marks_file.is_ignored(name):
                site.remove()
            elif replacement := self._marks_file.consume_value(name, _get_replacement_key(site)):
                site.text.text, site.text.location = replacement.text, replacement.location
                self._model.text_languages.pop(site.text, None)

    def _check_texts(self) -> None:
        model, languages = self._model, self._model.text_languages
        is_plc_model = has_structured_text([text.text for text in languages if not languages[text]])
        symbols, foreign_texts = SymbolTable(model), []
        # Guards come last: one that calls a query is open if the query's body was omitted.
        for site in sorted(self._list_sites(), key=can_be_closed):
            # An override that Complete OCL added shares its texts with the inherited operation.
            if (language := languages.pop(site.text, None)) is None:
                continue
            is_foreign = not is_ocl_or_soil(language)
            if is_foreign and site.role == "initial value" and self._resolve_plain_value(site):
                continue
            text, scope = site.text, NameScope.from_site(site, symbols)
            text = strip_result_prefix(text, scope) if site.role in ("body", "derivation") else text
            checked = check_or_translate(text, language, scope, site.expected_type)
            if is_foreign and can_be_closed(site):
                source = site.text.text
                is_plc_text = is_structured_text(language) or (is_plc_model and not language)
                is_open = not checked.is_valid or uses_external_code(checked.text, site, model)
                # In SOIL, `x := null` fails the call; on a PLC, it clears `x`.
                is_open |= is_plc_text and "null" in source.lower()
                foreign_texts.append(ForeignText(site, source, language, is_plc_text, is_open))
                if is_open:
                    continue
            self._apply_checked_text(site, language, checked)
        if any(foreign_text.is_open for foreign_text in foreign_texts):
            closed_texts = close_texts(foreign_texts, model, self._applier, self._diagnostics)
            for foreign_text, checked in closed_texts:
                self._apply_checked_text(foreign_text.site, foreign_text.language, checked)

    def _resolve_plain_value(self, site: TextSite) -> bool:
        """Resolve an initial value that is a string or has an unknown type, or return False."""
        if self._model.is_unknown_type(site.expected_type and get_element_type(site.expected_type)):
            site.remove()
        elif site.expected_type is STRING and site.text.text != "null":
            site.text.text = quote_default_value(site.text.text)
        else:
            return False
        return True

    def _apply_checked_text(self, site: TextSite, language: str, checked: CheckedText) -> None:
        """Store `checked` at `site` if it is valid, or else omit or report the site's text."""
        text, causes = site.text, checked.diagnostics
        if checked.is_valid:
            vars(text).update(vars(checked.text))
            self._diagnostics.extend(causes)
            return
        suffix = f" (in {language})" if language and not is_ocl_or_soil(language) else ""
        message = f"the {site.role} `{abbreviate_text(text.text)}`{suffix} can't be read"
        placeholder = "<statements>" if isinstance(text, Soil) else "<expression>"
        keys = {_get_replacement_key(site): placeholder}
        element = UnresolvedElement(site.owner, text.text, text.location, message, keys)
        if _can_be_omitted(site, language, causes):
            element.message += f": {causes[0].message}" if causes else ""
            self._assume_default(element)
            site.remove()
        else:
            self._report_element(element, causes)
            # A valid stub keeps the type checker from reporting the text again.
            stub = "false" if site.expected_type is BOOLEAN else "null"
            text.text = "" if isinstance(text, Soil) else stub

    def _report_unknown_types(self) -> None:
        """Warn once of each unknown attribute type, since such attributes cannot be variables."""
        reported_types = set()
        for attribute in (attribute for cls in self._model.classes for attribute in cls.attributes):
            if self._model.is_unknown_type(type_ := attribute.type) and type_ not in reported_types:
                reported_types.add(type_)
                cause = "has no type" if type_ is ANY else f"has the unknown type `{type_}`"
                message = f"`{attribute}` {cause}, so it and others like it have no value"
                table = f'[{quote_toml(str(attribute))}]\ntype = "<type>"'
                hint = f"To give it one, add to {self._marks_file.path.name}:\n{table}"
                self._diagnostics.add_warning(attribute.location, message, hint)

    def _report_element(self, element: UnresolvedElement, causes: list[Diagnostic]) -> None:
        """Report an error for `element`, with the table that would resolve it as the hint."""
        file_name, header = self._marks_file.path.name, f"[{quote_toml(element.table_name)}]"
        message, location = element.message, element.location
        if keys := element.required_keys:
            hints = [f"Supply it in {file_name}, or leave it out with ignore = true:", header]
            hints += [f"{key} = {quote_toml(placeholder)}" for key, placeholder in keys.items()]
        else:
            hints = [f"To leave it out, add to {file_name}:", header, "ignore = true"]
        if cause := next(iter(causes), None):
            message, hints = f"{message}: {cause.message}", [cause.hint, *hints]
            location = cause.location if cause.location.line else location
        self._diagnostics.add_error(location, message, "\n".join(filter(None, hints)))
        self._model.reported_elements.append(element)


def _can_be_omitted(site: TextSite, language: str, causes: list[Diagnostic]) -> bool:
    """Return whether an invalid text is prose or foreign code, and not a mistake to correct."""
    if is_ocl_or_soil(language) or isinstance(site.text, Soil) or site.role not in _OPTIONAL_ROLES:
        return False
    for cause in causes:
        names = re.findall(r"`(\w+)`", cause.message)
        if names and find_misspelling(names[-1], re.findall(r"mean `(\w+)`", cause.hint)):
            return False
    # A constraint in a language that umlrl translates is meant to be checked.
    is_translatable = is_c_family(language) or is_structured_text(language)
    return not (is_translatable and site.expected_type is BOOLEAN and not site.feature)


def _get_replacement_key(site: TextSite) -> str:
    return "soil" if isinstance(site.text, Soil) else "ocl"
