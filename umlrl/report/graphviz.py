"""Write Graphviz source in which a model's text can only be label text, and render it as SVG."""

import html
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from lxml import etree
from markupsafe import Markup

TEXT_COLOR, MUTED_COLOR, LINE_COLOR = "#1c2733", "#5d6b7a", "#7b8898"
HEADER_COLOR, BACKGROUND_COLOR = "#e3edf9", "#ffffff"

MAX_DIAGRAM_NODES, MAX_DIAGRAM_EDGES = 200, 500
"""A larger diagram is slow to lay out, and is unreadable."""

_LABEL_WIDTH, _MAX_LABEL_LINES = 52, 4
_FONT = "Helvetica,Arial,sans-serif"
_LAYOUT_TIMEOUT_SECONDS = 120
_LAYOUT_SCRIPT = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""
_SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


@dataclass(frozen=True)
class Diagram:
    """A titled drawing. `size` counts its elements in words."""

    title: str
    svg: Markup | None
    """None if the diagram is too large, or cannot be laid out."""
    size: str

    @property
    def width(self) -> int:
        """The width of the layout, in points."""
        match = re.search(r'width="(\d+)pt"', self.svg or "")
        return int(match[1]) if match else 300


def wrap_label(text: str, width: int = _LABEL_WIDTH) -> list[str]:
    """Wrap `text` to `width` characters, and escape each line for an HTML label."""
    words = "".join(character if character.isprintable() else " " for character in text).split()
    wrapped = textwrap.wrap(" ".join(words), width, max_lines=_MAX_LABEL_LINES, placeholder=" …")
    # Even in HTML labels, Graphviz reads \N and its like as element names.
    return [html.escape(line).replace("\\", "\\\\") for line in wrapped] or [" "]


def format_table(rows: Iterable[Iterable[str]]) -> str:
    """Return a borderless table of `rows` of cells. Rows are spaced wider than line breaks."""
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'<table border="0" cellborder="0" cellspacing="0" cellpadding="0">{body}</table>'


def format_cell(text: str, align: str = "left", span: int = 1) -> str:
    """Return a table cell that spans `span` columns."""
    return f'<td align="{align}" colspan="{span}" height="13">{text}</td>'


def format_muted(text: str) -> str:
    """Return `text` in the muted color."""
    return f'<font color="{MUTED_COLOR}">{text}</font>'


def format_attributes(**values: object) -> str:
    """Return a Graphviz attribute list. Labels must have been escaped by `wrap_label`."""
    return " ".join(
        f"{name}=<{value}>" if name.endswith("label") and value else f'{name}="{value}"'
        for name, value in values.items()
    )


def render_svg(name: str, statements: Iterable[str], **graph: object) -> Markup | None:
    """Lay out a graph, and return an SVG element whose ids start with `name`; None on failure."""
    font = {"fontname": _FONT, "fontsize": 10, "fontcolor": TEXT_COLOR, "color": LINE_COLOR}
    source = [
        f"graph [{format_attributes(id=name, bgcolor='transparent', pad=0.1, **font, **graph)}]",
        f"node [{format_attributes(shape='plain', **font)}]",
        f"edge [{format_attributes(arrowsize=0.8, **font | {'fontsize': 9})}]",
        *statements,
    ]
    # Graphviz aborts on some graphs and prints warnings about fonts, so it runs in a subprocess.
    command = [sys.executable, "-P", "-c", _LAYOUT_SCRIPT]
    data = "\n".join(["digraph {", *source, "}"]).encode()
    try:
        output = subprocess.check_output(
            command, input=data, stderr=subprocess.DEVNULL, timeout=_LAYOUT_TIMEOUT_SECONDS
        )
    except subprocess.SubprocessError:
        return None
    svg = etree.fromstring(output, etree.XMLParser(remove_comments=True, resolve_entities=False))
    etree.strip_elements(svg, f"{_SVG_NAMESPACE}title")  # Node ids would show as tooltips.
    etree.cleanup_namespaces(svg)
    return Markup(etree.tostring(svg, encoding="unicode"))
