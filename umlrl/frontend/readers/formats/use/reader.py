"""Read a USE file and the files that it imports."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from umlrl.frontend.readers.formats.base import FormatReader
from umlrl.frontend.readers.formats.use.declarations import UseDeclarationBuilder
from umlrl.frontend.readers.notations.parsed_file import ParsedFile
from umlrl.frontend.syntax.files import read_text
from umlrl.frontend.syntax.parser import parse_source
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.frontend.typecheck.driver import check_model
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import Association, Class, Enumeration, Model
from umlrl.ir.model.types import CollectionType, TupleType
from umlrl.runtime.storage.errors import suggest_name

_MAX_IMPORT_DEPTH = 50

type Importable = Class | Enumeration | Association


class _ImportedElement(NamedTuple):
    element: Importable
    origin: Model
    is_qualified: bool | None
    """Whether it is imported as `m#Name`, or None if it is only a dependency of another."""


class UseReader(FormatReader):
    """Reads a model in USE's syntax."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        super().__init__(diagnostics)
        self._imported_models: dict[Path, Model | None] = {}
        self._import_stack: list[Path] = []

    def read_model(self, path: Path) -> Model | None:
        """Return the unchecked model, or None if it or an import cannot be read or parsed."""
        with raise_recursion_limit():
            return self._read_file(path, None)

    def _read_file(self, path: Path, import_location: SourceLocation | None) -> Model | None:
        if (text := read_text(path, self._diagnostics, import_location)) is None:
            return None
        source = SourceText(text.text, text.location, is_use=True)
        if (tree := parse_source(source, "use_file", self._diagnostics)) is None:
            return None
        import_list, annotations, name_node, *declarations = tree.children
        model = Model(name_node.value, files=[str(path)])
        file = ParsedFile(source, SymbolTable(model), self._diagnostics)
        file.annotate_element(model, name_node, annotations)
        self._import_stack.append(path.resolve())
        imports = [self._read_import(model, path, node, file) for node in import_list.children]
        self._import_stack.pop()
        if None in imports:
            return None
        _add_imports(model, [entry for entries in imports for entry in entries or ()], declarations)
        UseDeclarationBuilder(model, file).add_declarations(declarations)
        return model

    def _read_import(
        self, model: Model, importer: Path, node: SyntaxNode, file: ParsedFile
    ) -> list[_ImportedElement] | None:
        """Return the elements that the import `node` adds, or None after reporting an error."""
        name_list, file_name = node.children
        location = file.source.get_location(file_name)
        if (origin := self._load_import(importer.parent / file_name.value, location)) is None:
            return None
        model.files += [path for path in origin.files if path not in model.files]
        exports: list[Importable] = [*origin.enumerations, *origin.classifiers]
        exports += origin.associations
        error_count = len(self._diagnostics.errors)
        is_qualified = {} if name_list.children else dict.fromkeys(exports, False)
        for name_node in name_list.children:
            prefix, _, name = name_node.value.rpartition("#")
            matches = [element for element in exports if element.name in (name, name_node.value)]
            if prefix and prefix != origin.name:
                message = f"the model in {file_name.value} is `{origin}`, not `{prefix}`"
                file.report_error(name_node, message)
            elif not matches:
                hint = suggest_name(name, (element.name for element in exports))
                file.report_error(name_node, f"`{origin}` has no element `{name}`", hint)
            is_qualified |= dict.fromkeys(matches, bool(prefix))
        if len(self._diagnostics.errors) > error_count:
            return None
        required: dict[object, None] = find_reachable(is_qualified, _list_dependencies)
        elements = (element for element in exports if element in required)
        return [
            _ImportedElement(element, origin, is_qualified.get(element)) for element in elements
        ]

    def _load_import(self, path: Path, location: SourceLocation) -> Model | None:
        """Return the type-checked model at `path`, which is read only once."""
        stack, report_error = self._import_stack, partial(self._diagnostics.add_error, location)
        if "\0" in str(path) or not path.is_file():
            report_error(f"there is no file {path}", "The path is relative to this file.")
        elif (key := path.resolve()) in stack:
            cycle = " -> ".join(importer.name for importer in [*stack[stack.index(key) :], key])
            report_error(f"the imports form a cycle: {cycle}")
        elif len(stack) > _MAX_IMPORT_DEPTH:
            report_error(f"imports are nested more than {_MAX_IMPORT_DEPTH} deep")
        else:
            if key not in self._imported_models:
                self._imported_models[key] = model = self._read_file(path, location)
                if model:  # Its texts use its own names, which the importer may change.
                    check_model(model, self._diagnostics)
            return self._imported_models[key]
        return None


def _add_imports(model: Model, imports: list[_ImportedElement], nodes: list[SyntaxNode]) -> None:
    """Add `imports` to `model`. A dependency or an association whose name clashes is qualified."""
    children = (child for node in nodes for child in node.children)
    own_names = {child.value for child in children if getattr(child, "kind", "") == "NAME"}
    unqualified = (entry.element for entry in imports if entry.is_qualified is False)
    by_name = {element.name: element for element in unqualified}
    for element, origin, is_qualified in imports:
        if element in model.imported:
            continue
        name = element.name
        has_clash = name in own_names or by_name.setdefault(name, element) is not element
        can_be_renamed = is_qualified is None or isinstance(element, Association)
        if is_qualified or (has_clash and can_be_renamed):
            element.name = f"{origin.name}#{name.rpartition('#')[2]}"
        model.imported.add(element)
        if isinstance(element, Class):
            model.classifiers.append(element)
            model.machines += element.machines
        elif isinstance(element, Enumeration):
            model.enumerations.append(element)
        else:
            model.associations.append(element)


def _list_dependencies(element: object) -> Iterable[object]:
    """Return the elements and types that must be imported together with `element`."""
    match element:
        case Class(parents=parents, attributes=attributes):
            return *parents, element.association, *(attribute.type for attribute in attributes)
        case Association():
            return element.link_class, *(end.participant for end in element.ends)
        case CollectionType():
            return [element.element]
        case TupleType():
            return dict(element.parts).values()
    return ()
