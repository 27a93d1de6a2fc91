"""Parse XML files and archives into nodes, within size limits, and without DTDs or entities."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from lxml import etree

from umlrl.frontend.readers.files import ZIP_MAGIC
from umlrl.frontend.readers.formats.xmi.nodes import NAMESPACE_ATTRIBUTE, XmiDocument, XmiNode
from umlrl.ir.diagnostics import InvalidModel, SourceLocation

MAX_XML_BYTES = 200 * 2**20
MAX_XML_WEIGHT = 8_000_000
"""An element weighs 5 and an attribute 1, which is about their ratio in memory."""

_MODEL_MEMBER = re.compile(r"(?!proxy\.).*(\.(xmi|mdxml|uml)|\.uml_model\.(shared_)?model)", re.I)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_ENTITY_ERROR = "this file declares XML entities", "No UML tool needs them. Remove the DOCTYPE."


def read_xml_contents(path: Path) -> list[bytes]:
    """Return the content of `path`, or of the model's members if it is a ZIP archive."""
    location = SourceLocation(str(path))
    _check_size(path.stat().st_size, location)
    data = path.read_bytes()
    if not data.startswith(ZIP_MAGIC):
        return [data]
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = _list_model_members(archive, location)
            _check_size(sum(member.file_size for member in members), location)
            return [_read_member(archive, member, location) for member in members]
    except _ARCHIVE_ERRORS as error:
        raise InvalidModel.from_message(location, f"this archive can't be read: {error}") from None


def parse_document(document: XmiDocument) -> None:
    """Read the file of `document`, and fill in its roots and its index of ids."""
    contents = read_xml_contents(document.path)
    with _guard_parsing(contents, SourceLocation(str(document.path))):
        document.roots += [_parse_nodes(data, document) for data in contents]


def parse_xml_tree(data: bytes, location: SourceLocation) -> Any:
    """Return the root of an lxml tree that keeps comments and CDATA, so that it can be rewritten.

    Raises:
        InvalidModel: `data`, the file at `location`, is malformed, too large, or has a DOCTYPE.
    """
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
    with _guard_parsing([data], location):
        root: Any = etree.fromstring(data, parser)
    if root.getroottree().docinfo.doctype:
        hint = "No modeling tool needs one. Remove it."
        raise InvalidModel.from_message(location, "this file has a DOCTYPE", hint)
    return root


@contextmanager
def _guard_parsing(contents: list[bytes], location: SourceLocation) -> Iterator[None]:
    """Check the weight of `contents` first, and convert a syntax error into InvalidModel."""
    weights = (5 * (data.count(b"<") - data.count(b"</")) + data.count(b"=") for data in contents)
    if sum(weights) > MAX_XML_WEIGHT:
        hint = "Export only the package that you need."
        raise InvalidModel.from_message(location, "this file has too many XML elements", hint)
    try:
        yield
    except etree.XMLSyntaxError as error:
        location = SourceLocation(location.file, error.lineno or 0)
        raise InvalidModel.from_message(location, *_explain_syntax_error(error)) from None


def _explain_syntax_error(error: etree.XMLSyntaxError) -> tuple[str, str]:
    """Return the message and the hint for `error`."""
    cause = re.sub(r", line \d+, column \d+$", "", error.msg or "")
    if "Excessive depth" in cause:
        return "elements are nested more than 256 deep", ""
    if "amplification" in cause or "entity reference loop" in cause:
        return _ENTITY_ERROR
    hint = "The file may be truncated or damaged. Export it again."
    return f"this is not well-formed XML: {cause}", hint


def _check_size(byte_count: int, location: SourceLocation) -> None:
    if byte_count > MAX_XML_BYTES:
        message = (
            f"this model takes {byte_count >> 20} MB, and the limit is {MAX_XML_BYTES >> 20} MB"
        )
        hint = "Export only the package that you need, without diagrams."
        raise InvalidModel.from_message(location, message, hint)


def _list_model_members(
    archive: zipfile.ZipFile, location: SourceLocation
) -> list[zipfile.ZipInfo]:
    members = []
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise InvalidModel.from_message(location, f"the member `{path}` is outside the archive")
        if _MODEL_MEMBER.fullmatch(path.name) and not path.name.startswith("._"):
            members.append(member)
    if not members:
        hint = "Archives of MagicDraw (.mdzip) and ArgoUML (.zargo) are read."
        raise InvalidModel.from_message(location, "this archive holds no UML model", hint)
    return members


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, location: SourceLocation
) -> bytes:
    # Only deflate is decompressed incrementally, which makes an understated size harmless.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidModel.from_message(location, f"`{member.filename}` is not stored or deflated")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _parse_nodes(data: bytes, document: XmiDocument) -> XmiNode:
    events: Any = etree.iterparse(
        io.BytesIO(data),
        events=("start", "end"),
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    stack: list[XmiNode] = []
    for event, element in events:
        if event == "start":
            stack.append(_create_node(element, stack, document))
            continue
        node = stack.pop()
        if not node.children:
            node.text = element.text or ""
        # The lxml tree is discarded as it is read, which halves the peak memory.
        element.clear()
        if stack and element.getprevious() is not None:
            del element.getparent()[0]
    for entry in events.error_log:
        if "ENTITY" in entry.type_name:
            raise InvalidModel.from_message(replace(node.location, line=entry.line), entry.message)
    return node


def _create_node(element: Any, ancestors: list[XmiNode], document: XmiDocument) -> XmiNode:
    attributes = {_get_attribute_name(key): value for key, value in element.items()}
    metaclass = _get_local_name(attributes.pop("xmi.type", ""))
    tag = _get_local_name(element.tag)
    node = XmiNode(tag, metaclass, attributes, document, element.sourceline)
    if len(ancestors) < 3:
        attributes[NAMESPACE_ATTRIBUTE] = element.tag.rpartition("}")[0].lstrip("{")
    if ancestors:
        ancestors[-1].adopt_child(node)
    elif (dtd := element.getroottree().docinfo.internalDTD) is not None and dtd.entities():
        raise InvalidModel.from_message(node.location, *_ENTITY_ERROR)
    if "xmi.id" in attributes and not node.is_reference:
        document.nodes_by_id.setdefault(attributes["xmi.id"], node)
    return node


@lru_cache(maxsize=4096)
def _get_local_name(name: str) -> str:
    return name.rpartition("}")[2].rpartition(":")[2]


@lru_cache(maxsize=4096)
def _get_attribute_name(key: str) -> str:
    return f"xmi.{_get_local_name(key)}" if key.startswith("{") else key
