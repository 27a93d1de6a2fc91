"""Which associations are mutable, and at which end their links are stored."""

from umlrl.analysis.traversal import iter_ends
from umlrl.ir.model.metamodel import Association, AssociationEnd, Model


def get_stored_end(association: Association) -> AssociationEnd:
    """Return the end that names the variables: the only to-one end, or else the last declared."""
    to_one = [end for end in association.ends if end.multiplicity.is_to_one]
    return to_one[0] if len(to_one) == 1 else association.ends[-1]


def explain_immutability(association: Association, model: Model) -> str:
    """Return why the links of `association` cannot be variables, or "" if they can."""
    ends = association.ends
    refined = {general for end in iter_ends(model) for general in (*end.redefines, *end.subsets)}
    if association.link_class:
        return "its links are objects, which can't be created or destroyed"
    if len(ends) > 2:
        return "it has more than two ends"
    if any(end.qualifiers for end in ends):
        return "it is qualified"
    if association.is_derived:
        return "it is derived"
    if any(end.subsets or end.redefines or end in refined for end in ends):
        return "one of its ends subsets or redefines another, or is subsetted or redefined"
    stored = get_stored_end(association)
    if stored.opposite.ordered and not stored.multiplicity.is_to_one:
        return f"it is many-to-many and `{stored.opposite.name}` is ordered; declare that end last"
    return ""
