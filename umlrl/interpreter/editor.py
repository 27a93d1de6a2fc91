"""Create and remove links and destroy objects, enforcing the rules of UML and USE."""

from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.navigation import Navigator
from umlrl.interpreter.values import EvaluationError, Link, Object, Qualifiers, Value
from umlrl.ir.model.metamodel import Association


class GraphEditor:
    """Apply validated structural changes to an object graph."""

    def __init__(self, graph: ObjectGraph, navigator: Navigator) -> None:
        self.graph = graph
        self.navigator = navigator

    def create_link(
        self, association: Association, objects: tuple[Value, ...], keys: Qualifiers = ()
    ) -> Link:
        """Link `objects` in `association`, with the qualifier values `keys`.

        Raises:
            EvaluationError: If an object is undefined, the link exists, or another association
                redefines this one for an object's class.
        """
        for obj, end in zip(objects, association.ends, strict=True):
            if obj is None or not self.graph.has_object(obj):
                raise EvaluationError(
                    f"the object at the end `{end}` of `{association}` is undefined"
                )
        if self._find_link(association, objects, keys):
            raise EvaluationError(f"`{association}` already links {_format_objects(objects)}")
        for ends in self.navigator.get_redefining_associations(association):
            for obj, general, end in zip(objects, association.ends, ends, strict=True):
                is_narrower = end.participant is not general.participant
                if is_narrower and obj.cls.conforms_to(end.participant):
                    message = f"for {obj}, `{association}` is redefined by `{end.association}`"
                    raise EvaluationError(message)
        return self.graph.add_link(association, objects, keys)

    def get_link(
        self, association: Association, objects: tuple[Value, ...], keys: Qualifiers
    ) -> Link:
        """Return the link between `objects`, or raise `EvaluationError` if there is none."""
        if link := self._find_link(association, objects, keys):
            return link
        raise EvaluationError(f"`{association}` does not link {_format_objects(objects)}")

    def _find_link(
        self, association: Association, objects: tuple[Value, ...], keys: Qualifiers
    ) -> Link | None:
        if not association.link_class:
            return self.graph.find_link(association, objects, keys)
        # A link object is also a link of the association classes that its class inherits from.
        candidates = self.navigator.get_included_associations(association)
        links = (self.graph.find_link(ends[0].association, objects, keys) for ends in candidates)
        return next(filter(None, links), None)

    def remove_link(self, link: Link) -> None:
        """Remove `link`, and destroy its link object if it has one."""
        if link.object:
            self.destroy_object(link.object)
        else:
            self.graph.remove_link(link)

    def destroy_object(self, obj: Object) -> None:
        """Remove `obj` and its links, and set the attributes that refer to it to null."""
        graph = self.graph
        if not graph.has_object(obj):
            return
        graph.remove_object(obj)
        if obj.link:
            graph.remove_link(obj.link)
        for link in graph.get_links_of(obj):
            if graph.find_link(link.association, link.participants, link.qualifiers):
                self.remove_link(link)
        for referrer, attribute in graph.find_references(obj):
            if graph.has_object(referrer):
                graph.set_attribute(referrer, attribute, None)


def _format_objects(objects: tuple[Value, ...]) -> str:
    return f"({', '.join(map(format_value, objects))})"
