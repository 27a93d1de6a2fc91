"""Build associations, with a distinct role name for each end."""

from umlrl.frontend.readers.formats.xmi.classifiers import is_value_type
from umlrl.frontend.readers.formats.xmi.features import XmiFeatureBuilder
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.formats.xmi.values import get_value_text, read_multiplicity
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class, Multiplicity, Parameter
from umlrl.ir.model.naming import get_default_role
from umlrl.ir.model.text import Ocl


class XmiAssociationBuilder:
    """Adds associations to the model. `finish_ends` must be called after the last one."""

    def __init__(self, features: XmiFeatureBuilder) -> None:
        self._features, self._types, self._context = features, features.types, features.context
        self._visited: set[XmiNode] = set()
        self._ends: dict[XmiNode, AssociationEnd] = {}

    def add_association(self, node: XmiNode) -> None:
        """Add the association `node` once, or the attribute that it represents."""
        if node in self._visited:
            return
        self._visited.add(node)
        members = [end for end in node.get_elements("memberEnd") if not end.is_reference]
        members += [end for end in node.get_children("ownedEnd") if end not in members]
        classes = {end: self._types.get_class(end.get_element("type")) for end in members}
        participants = {end: cls for end, cls in classes.items() if cls is not None}
        if len(participants) == len(members) >= 2:
            self._build_association(node, participants)
        elif len(participants) == 1 and len(members) == 2:
            (end,) = classes.keys() - participants.keys()
            self._add_end_as_attribute(end, *participants.values())
        elif participants:
            self._context.diagnostics.add_warning(node.location, "this association lacks an end")

    def add_owned_end(self, end: XmiNode, owner: Class) -> None:
        """Add the association of an `end` that a class owns, which may be in another file."""
        if (association := end.get_element("association")) and end.metaclass == "Property":
            self.add_association(association)
            if end not in self._context.elements:
                self._features.add_attribute(end, owner)

    def finish_ends(self) -> None:
        """Name the ends, explicitly named ones first, and register them as roles of the classes."""
        context = self._context
        for node in sorted(self._ends, key=lambda node: not node.name):
            end = self._ends[node]
            owner = end.other_ends[0].participant
            default_name = get_default_role(end.participant.name)
            end.name = context.claim_node_name(node, owner, default_name)
            if any(other_end.name == end.name for other_end in end.other_ends):
                end.name = context.claim_name(end.name, owner)
            end.subsets = self._list_refined_ends(end, node.get_elements("subsettedProperty"))
            end.redefines = self._list_refined_ends(end, node.get_elements("redefinedProperty"))
        for association in context.model.associations:
            association.register_roles()

    def _list_refined_ends(self, end: AssociationEnd, nodes: list[XmiNode]) -> list[AssociationEnd]:
        """Return the ends among `nodes` that `end` can subset or redefine, and warn of others."""
        refined_ends = []
        for general in filter(None, map(self._ends.get, nodes)):
            if len(general.other_ends) == len(end.other_ends) and not general.refines(end):
                refined_ends.append(general)
            else:
                message = f"`{end}` can't subset or redefine this end of `{general.association}`"
                hint = "It is read as a plain end."
                self._context.diagnostics.add_warning(general.location, message, hint)
        return refined_ends

    def _add_end_as_attribute(self, end: XmiNode, owner: Class) -> None:
        """Read an association from `owner` to an enumeration or a data type as an attribute."""
        type_node = end.get_element("type")
        if type_node and is_value_type(type_node):
            end.attributes["name"] = end.name or get_default_role(type_node.name)
            self._features.add_attribute(end, owner)
        elif end.tag == "ownedEnd" and (type_node is None or type_node.is_reference):
            message = f"the other end of this association of `{owner}` is not in this file"
            self._context.diagnostics.add_warning(end.location, message)

    def _build_association(self, node: XmiNode, participants: dict[XmiNode, Class]) -> None:
        context, members = self._context, list(participants)
        if link_class := self._types.get_class(node):
            association = Association(link_class.name, location=node.location)
            association.link_class = link_class
            link_class.association = association
        else:
            name = node.name or "_".join(cls.name for cls in participants.values())
            association = Association(context.claim_name(name, context.model))
            context.register_element(node, association)
        parts = [end for end in members if end.get_value("aggregation") in ("shared", "composite")]
        if parts and len(members) == 2:
            is_composite = parts[-1].get_value("aggregation") == "composite"
            association.kind = "composition" if is_composite else "aggregation"
            members.sort(key=lambda end: end is parts[-1])
        association.ends = [self._build_end(end, association, participants[end]) for end in members]
        # UML puts a qualifier on the end that it selects from, and USE on the opposite end.
        for end, opposite in zip(association.ends, reversed(members), strict=True):
            for key in opposite.get_children("qualifier"):
                type_ = self._types.get_declared_type(key)
                end.qualifiers.append(Parameter(key.name, type_, location=key.location))
        context.model.associations.append(association)

    def _build_end(self, node: XmiNode, association: Association, cls: Class) -> AssociationEnd:
        self._features.check_multiplicity(node, cls, association.name)
        multiplicity = read_multiplicity(node) or Multiplicity(((0, None),))
        end = self._ends[node] = AssociationEnd("", association, cls, multiplicity)
        end.ordered = node.get_flag("isOrdered") and not multiplicity.is_to_one
        end.union = node.get_flag("isDerivedUnion")
        if node.get_flag("isDerived"):
            derivation = get_value_text(node.get_element("defaultValue"))
            end.derivation = self._context.model.add_text(Ocl, derivation)
        self._context.register_element(node, end)
        return end
