"""Load and normalize each file of a model once. References resolve to local files only."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from umlrl.frontend.readers.files import is_xml
from umlrl.frontend.readers.formats.xmi.dialects import normalize_dialect
from umlrl.frontend.readers.formats.xmi.nodes import XmiDocument, XmiNode
from umlrl.frontend.readers.formats.xmi.parsing import parse_document
from umlrl.frontend.readers.formats.xmi.xmi1 import normalize_xmi1
from umlrl.ir.diagnostics import Diagnostics, InvalidModel

MAX_FILE_COUNT = 200


class XmiDocumentLoader:
    """Caches the documents of one model."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._documents: dict[Path, XmiDocument] = {}
        self._referenced_documents: dict[tuple[XmiDocument, str], XmiDocument | None] = {}

    @property
    def file_names(self) -> list[str]:
        """The paths of all loaded documents."""
        return [str(document.path) for document in self._documents.values()]

    def load_document(self, path: Path) -> XmiDocument:
        """Return the normalized document at `path`, or raise InvalidModel."""
        key = path.resolve()
        if key not in self._documents:
            parse_document(document := XmiDocument(path, self._resolve_href))
            # It is cached before normalization, which may follow references back into it.
            self._documents[key] = document
            for root in document.roots:
                normalize_xmi1(root)
                normalize_dialect(root)
        return self._documents[key]

    def load_referenced_document(self, origin: XmiDocument, uri: str) -> XmiDocument | None:
        """Return the document that `uri` in `origin` refers to, or None if it is missing.

        A relative path is followed. Of a URL or an absolute path, only the file name is used,
        and it is looked up in the directory of `origin`.
        """
        if (origin, uri) not in self._referenced_documents:
            self._referenced_documents[origin, uri] = self._find_document(origin, uri)
        return self._referenced_documents[origin, uri]

    def _find_document(self, origin: XmiDocument, uri: str) -> XmiDocument | None:
        uri_path = PurePosixPath(unquote(uri).replace("\\", "/"))
        is_relative = not uri_path.is_absolute() and ":" not in uri
        for candidate in [str(uri_path), uri_path.name] if is_relative else [uri_path.name]:
            # A missing file is reported by the code that needs an element from it.
            with suppress(OSError), self._diagnostics.catch_errors():
                if is_xml(path := origin.path.parent / candidate):
                    if len(self._documents) >= MAX_FILE_COUNT:
                        message = f"the model is spread over more than {MAX_FILE_COUNT} files"
                        raise InvalidModel.from_message(origin.roots[0].location, message)
                    return self.load_document(path)
        return None

    def _resolve_href(self, origin: XmiDocument, href: str) -> XmiNode | None:
        # XMI 1.x separates the file from the id with `|`, and Eclipse may append `?hint`.
        uri, _, fragment = href.replace("|", "#").partition("#")
        document = self.load_referenced_document(origin, uri) if uri else origin
        # MagicDraw's archives refer to their own members as if they were other files.
        if document is None and uri.startswith("local:"):
            document = origin
        return document.nodes_by_id.get(fragment.partition("?")[0]) if document else None
