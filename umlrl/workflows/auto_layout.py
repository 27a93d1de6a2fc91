"""Compute the coordinates of the nodes and flows of a process for a new diagram."""

from math import copysign

from umlrl.workflows.graph import GatewayBlock, WorkflowBody, WorkflowNode

SHAPE_SIZES = {"Task": (100, 80), "Gateway": (50, 50)}
EVENT_SIZE = 36, 36
COLUMN_GAP, ROW_HEIGHT = 60, 120

type Point = tuple[float, float]


class AutoLayout:
    """Lays out sequences from left to right, and the branches of a block from top to bottom."""

    def __init__(self) -> None:
        self.shapes: dict[str, tuple[Point, Point]] = {}
        self.rows: dict[str, list[float]] = {}
        """Maps the id of each split to the y coordinate of each of its branches."""

    def lay_out_body(self, body: WorkflowBody, x: float, y: float) -> Point:
        """Lay out `body` from `(x, y)`, and return the bottom right corner of its area."""
        bottom = y + ROW_HEIGHT
        for part in body:
            if isinstance(part, GatewayBlock):
                branch_x = x = self._lay_out_node(part.split, x, y)
                rows, row = self.rows.setdefault(part.split.id, []), y
                for branch in part.branches:
                    rows.append(row)
                    end, row = self.lay_out_body(branch, branch_x, row)
                    x = max(x, end)
                bottom = max(bottom, row)
            if node := part.join if isinstance(part, GatewayBlock) else part:
                x = self._lay_out_node(node, x, y)
        return x, bottom

    def route_flow(self, source: str, target: str, row: float) -> list[Point]:
        """Return the waypoints of a flow from `source` to `target` at the height `row`."""

        def get_endpoints(node_id: str, side: int) -> list[Point]:
            (x, y), (width, height) = self.shapes[node_id]
            if y == row:
                return [(x + side * width / 2, y)]
            return [(x, y + copysign(height / 2, row - y)), (x, row)]

        return [*get_endpoints(source, 1), *reversed(get_endpoints(target, -1))]

    def _lay_out_node(self, node: WorkflowNode, x: float, y: float) -> float:
        size = SHAPE_SIZES.get(node.semantics.base_class, EVENT_SIZE)
        if node.id in self.shapes:  # A shared end event lies to the right of all its sources.
            x = max(x, self.shapes[node.id][0][0] - size[0] / 2)
        self.shapes[node.id] = (x + size[0] / 2, y), size
        return x + size[0] + COLUMN_GAP
