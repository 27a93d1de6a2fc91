"""Draw a model's class diagram."""

from collections.abc import Iterator, Mapping, Sequence

from umlrl.ir.model.elements import Element
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    Enumeration,
    Model,
    Operation,
)
from umlrl.report.graphviz import (
    BACKGROUND_COLOR,
    HEADER_COLOR,
    MAX_DIAGRAM_EDGES,
    MAX_DIAGRAM_NODES,
    Diagram,
    format_attributes,
    format_cell,
    format_muted,
    format_table,
    render_svg,
    wrap_label,
)
from umlrl.runtime.storage.text import format_count

type NodeIndices = Mapping[Element, int]
"""The index of each box. All edges run from a lower to a higher one, and so from left to right."""

_MAX_FEATURES, _ENUMERATIONS_PER_ROW = 24, 4
_GENERALIZATION = "[dir=back arrowtail=empty arrowsize=1.3]"
_BOX_STYLE = (
    f'border="0" cellborder="1" cellspacing="0" cellpadding="6" bgcolor="{BACKGROUND_COLOR}"'
)
_GAP = "&#160;" * 4
_AGGREGATION_ARROWS = {"association": "none", "aggregation": "odiamond", "composition": "diamond"}


def draw_class_diagram(model: Model) -> Diagram:
    """Return the class diagram of `model`, which has no SVG if it is too large."""
    classes = dict.fromkeys(base for cls in model.classifiers for base in cls.get_linearization())
    boxes: list[Class | Enumeration] = [*classes, *model.enumerations]
    edge_count = len(model.associations) + sum(len(cls.parents) for cls in classes)
    size = f"{format_count(len(boxes), 'classifier')} and "
    size += format_count(edge_count, "relationship")
    if len(boxes) > MAX_DIAGRAM_NODES or edge_count > MAX_DIAGRAM_EDGES:
        return Diagram("Classes", None, size)
    indices: NodeIndices = {box: index for index, box in enumerate(boxes)}
    lines = [
        f"{indices[box]} [{format_attributes(label=_format_classifier(box))}]" for box in boxes
    ]
    for cls in classes:
        lines += (
            f"{indices[parent]} -> {indices[cls]} {_GENERALIZATION}" for parent in cls.parents
        )
    for index, association in enumerate(model.associations):
        lines += _format_association(association, f"hub{index}", indices)
    lines += _arrange_enumerations([str(indices[box]) for box in model.enumerations])
    return Diagram("Classes", render_svg("classes", lines, rankdir="LR", ranksep=0.45), size)


def _arrange_enumerations(boxes: Sequence[str]) -> Iterator[str]:
    """Put a few unconnected boxes at the right, and many in rows instead of one tall column."""
    if len(boxes) < _ENUMERATIONS_PER_ROW:
        yield f"{{ rank=sink {' '.join(boxes)} }}"
    else:
        for start in range(0, len(boxes) - 1, _ENUMERATIONS_PER_ROW):
            yield f"{' -> '.join(boxes[start : start + _ENUMERATIONS_PER_ROW])} [style=invis]"


def _format_classifier(classifier: Class | Enumeration) -> str:
    name = "<br/>".join(wrap_label(classifier.name))
    compartments: list[Sequence[Element]]
    if isinstance(classifier, Enumeration):
        kind, compartments = "enumeration", [classifier.literals]
    else:
        kind = "" if classifier.kind == "class" else classifier.kind
        name = f"<i>{name}</i>" if classifier.abstract else name
        compartments = [
            [member for member in classifier.attributes if not member.name.startswith("$")],
            [member for member in classifier.operations if not member.implicit],
        ]
    header = (format_muted(f"«{kind}»") + "<br/>") * bool(kind) + f"<b>{name}</b>"
    rows = [f'<td bgcolor="{HEADER_COLOR}">{header}</td>']
    tables = (format_table(_format_compartment(features)) for features in compartments if features)
    rows += (f"<td>{table}</td>" for table in tables)
    return f"<table {_BOX_STYLE}>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _format_compartment(features: Sequence[Element]) -> Iterator[list[str]]:
    for feature in features[:_MAX_FEATURES]:
        first_line, *other_lines = wrap_label(_format_signature(feature))
        marks = ", ".join(name for name in feature.marks if name in MARK_KINDS)
        stereotypes = format_muted(f"«{marks}»") if marks else ""
        yield [format_cell(first_line + _GAP), format_cell(stereotypes, "right")]
        yield from ([format_cell(_GAP + line, span=2)] for line in other_lines)
    if len(features) > _MAX_FEATURES:
        yield [format_cell(format_muted(f"{len(features) - _MAX_FEATURES:,} more"), span=2)]


def _format_signature(feature: Element) -> str:
    if isinstance(feature, Attribute):
        return f"{'/' * bool(feature.derivation)}{feature.name} : {feature.type}"
    if isinstance(feature, Operation):
        parameters = (f"{parameter.name} : {parameter.type}" for parameter in feature.parameters)
        result = f" : {feature.result}" if feature.result else ""
        return f"{feature.name}({', '.join(parameters)}){result}"
    return feature.name


def _format_association(
    association: Association, hub: str, node_indices: NodeIndices
) -> Iterator[str]:
    """Yield the edges of `association`.

    Roles go in an edge's own label, since Graphviz reserves no space for labels at its ends.
    """
    first, *others = sorted(association.ends, key=lambda end: node_indices[end.participant])
    start, link_class = node_indices[first.participant], association.link_class
    name = format_muted(f"<i>{' '.join(wrap_label(association.name))}</i>")
    role = _format_role(first)

    def format_edge(tail: AssociationEnd | None, head: AssociationEnd | None, label: str) -> str:
        ends = (node_indices[end.participant] if end else hub for end in (tail, head))
        whole, arrow = association.ends[0], _AGGREGATION_ARROWS[association.kind]
        tail_arrow, head_arrow = (arrow if end is whole else "none" for end in (tail, head))
        style = format_attributes(
            label=label, dir="both", arrowtail=tail_arrow, arrowhead=head_arrow, arrowsize=1.1
        )
        return f"{' -> '.join(map(str, ends))} [{style}]"

    if len(others) == 1 and not link_class:
        (last,) = others
        left, right = format_cell(role + _GAP), format_cell(_GAP + _format_role(last), "right")
        rows = [[format_cell(name, "center", 2)], [left, right]]
        if first.participant is last.participant:
            rows = [[left, format_cell(name), right]]
        yield format_edge(first, last, format_table(rows))
        return
    shape, size = ("point", 0.03) if len(others) == 1 else ("diamond", 0.25)
    yield f"{hub} [{format_attributes(shape=shape, label='', width=size, height=size)}]"
    yield format_edge(first, None, role if link_class else f"{name}<br/>{role}")
    yield from (format_edge(None, end, _format_role(end)) for end in others)
    if link_class:
        link_index = node_indices[link_class]
        ends = f"{hub} -> {link_index}" if link_index > start else f"{link_index} -> {hub}"
        yield f"{ends} [style=dashed dir=none]"


def _format_role(end: AssociationEnd) -> str:
    name = " ".join(wrap_label("/" * bool(end.derivation) + end.name))
    return f"{name} [{end.multiplicity}]" + " {ordered}" * end.ordered
