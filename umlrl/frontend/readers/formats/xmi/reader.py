"""Read a model and its objects from XMI or Ecore files."""

from pathlib import Path

from umlrl.frontend.readers.files import is_xml
from umlrl.frontend.readers.formats.base import FormatReader
from umlrl.frontend.readers.formats.xmi.document_loader import XmiDocumentLoader
from umlrl.frontend.readers.formats.xmi.instances import XmiInstanceBuilder
from umlrl.frontend.readers.formats.xmi.model_builder import (
    XmiModelBuilder,
    list_model_nodes,
    list_top_elements,
)
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode, filter_metaclass
from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Model

# It imports pyecore, which only Ecore models need.
lazy from umlrl.frontend.readers.formats.xmi.ecore import EcoreConverter


class XmiReader(FormatReader):
    """Reads a model, and later its objects, once the shared steps have completed its classes."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        super().__init__(diagnostics)
        self._loader = XmiDocumentLoader(diagnostics)
        self._elements: dict[XmiNode, Element] = {}
        self._instance_nodes: list[XmiNode] = []
        self._ecore: EcoreConverter | None = None

    def read_model(self, path: Path) -> ImportedModel:
        """Return the unchecked model at `path`, or raise InvalidModel."""
        document = self._loader.load_document(path)
        root = document.roots[0]
        # Only the metaclass counts: in a UML file, the tag `EPackage` applies a stereotype.
        if any(node.metaclass == "EPackage" for node in (root, *root.children)):
            self._ecore = EcoreConverter(self._loader)
            self._ecore.convert_model(document)
        if not list_top_elements(document):
            hint = "Export the model as XMI. Of an Eclipse project, give the .uml or .ecore file."
            message = f"this is XML, but no UML or Ecore model: its root is <{root.tag}>"
            raise InvalidModel.from_message(root.location, message, hint)
        nodes = list_model_nodes(document, self._diagnostics)
        context = XmiModelBuilder(document, nodes, self._diagnostics).build_model()
        self._elements = context.elements
        self._instance_nodes = [*filter_metaclass(nodes, "InstanceSpecification")]
        context.model.files = self._loader.file_names
        return context.model

    def read_default_instance(self, model: Model, path: Path) -> None:
        """Read the model's InstanceSpecifications, or the .xmi file beside an Ecore model."""
        instance_path = path.with_suffix(".xmi")
        if self._ecore is None:
            builder = XmiInstanceBuilder(model, self._elements, self._diagnostics, is_strict=False)
            origin = f"the InstanceSpecifications of {path.name}"
            model.instance = builder.build_instance(self._instance_nodes, origin)
        elif instance_path != path and is_xml(instance_path):
            self.read_instance(model, instance_path)

    def read_instance(self, model: Model, path: Path) -> None:
        """Set `model.instance` from the file at `path`. Raise InvalidModel if it has no objects."""
        document = self._loader.load_document(path)
        if self._ecore is None:
            nodes = list_model_nodes(document, self._diagnostics)
        else:
            nodes = self._ecore.convert_objects(document)
        builder = XmiInstanceBuilder(model, self._elements, self._diagnostics, is_strict=True)
        model.instance = builder.build_instance(nodes, path.name)
        model.files = list(dict.fromkeys([*model.files, *self._loader.file_names]))
        if model.instance is None:
            location = document.roots[0].location
            raise InvalidModel.from_message(location, "this file specifies no objects")
