"""Generate random well-typed OCL and SOIL over the model zoo.use, and random states of it."""

import itertools
import re

SCALAR_TYPES = ("Integer", "Real", "Boolean", "Colour", "Part", "Box", "String")
COLLECTION_KINDS = ("Set", "Bag", "Sequence", "OrderedSet")
PAIR_TYPE = "Tuple(a:Integer,b:Part)"

# In a template, <T> is an expression of type T. E is the result type or its element type, F any
# element type, K the result's kind, J any kind and O an ordered kind. `v` and `w` are variables.
LEAF_TEMPLATES = {
    "Integer": [
        "0",
        "1",
        "2",
        "3",
        "(-2)",
        "(-7)",
        "<Part>.n",
        "<Part>.n",
        "<Part>.big",
        "<Part>.id",
    ],
    "Real": ["0.5", "(-2.5)", "0.0", "<Part>.x", "<Part>.x", "<Part>.weight", "<Box>.gain"],
    "Boolean": ["true", "false", "<Part>.on", "<Part>.on"],
    "Colour": ["Colour::green", "<Part>.colour", "<Part>.colour"],
    "String": ["'cog'", "'a'", "<Part>.label"],
    "Part": [*(f"Part.allInstances->any(id = {i})" for i in (1, 2, 3, 4)), "self.pet", "self.pet"],
    "Box": [f"Box.allInstances->any(id = {i})" for i in (5, 6)],
    PAIR_TYPE: ["Tuple{b = <Part>, a = <Integer>}"],
    "Set(Part)": ["Part.allInstances", "<Box>.liked", "<Part>.sources"],
    "Set(Box)": ["Box.allInstances", "<Part>.fans", "<Part>.judges"],
    "OrderedSet(Part)": ["<Box>.parts", "<Box>.ranking", "<Part>.sinks"],
}
EXPRESSION_TEMPLATES = {
    "Integer": [
        *(f"(<Integer> {sign} <Integer>)" for sign in ("+", "-", "*", "div")),
        *(f"<Integer>.{name}(<Integer>)" for name in ("mod", "min", "max")),
        *(f"<Real>.{name}()" for name in ("floor", "round", "ceil")),
        *("(- <Integer>)", "<Integer>.abs()", "<Part>.twice", "<Part>.score()"),
        *("<Part>.power(<Integer>)", "<J(F)>->size()", "<J(F)>->count(<F>)"),
        "<O(F)>->indexOf(<F>)",
        *(f"<J(Integer)>->{name}()" for name in ("sum", "min", "max")),
        *(f"<{PAIR_TYPE}>.a", "<Part>.box.favourite.label.size()", "<Part>.next->size()"),
    ],
    "Real": [
        *(f"(<Real> {sign} <Real>)" for sign in "+-*/"),
        *("(<Integer> / <Integer>)", "(<Integer> + <Real>)", "<Real>.max(<Integer>)"),
        *(f"<Real>.{name}()" for name in ("abs", "sqrt", "sin", "cos", "log")),
        *("<Real>.pow(<Part>.n)", "<Real>.pow(2)", "<Real>.sin().exp()", "<Real>.min(<Real>)"),
        *(f"<J(Real)>->{name}()" for name in ("sum", "min", "max")),
    ],
    "Boolean": [
        *(f"(<Boolean> {word} <Boolean>)" for word in ("and", "or", "xor", "implies") * 2),
        *(f"(<Integer> {sign} <Integer>)" for sign in ("<", "<=", ">", ">=")),
        *("(not <Boolean>)", "(<Real> < <Integer>)", "(<Real> = <Integer>)"),
        *("(<String> < <String>)", "(<Sequence(F)> <> <Sequence(F)>)"),
        *("(<F> = <F>)", "(<F> <> <F>)", "(<Set(F)> = <Set(F)>)"),
        *("<Integer>.oclIsUndefined()", "<Part>.isDefined()", "(<F> = null)"),
        *("<Part>.oclIsKindOf(Gear)", "<Part>.oclIsTypeOf(Part)", "<Part>.isEven(<Integer>)"),
        *(f"<J(F)>->{name}(v | <Boolean>)" for name in ("forAll", "exists", "one") * 2),
        *("<J(F)>->forAll(v, w | <Boolean>)", "<J(F)>->exists(v, w | <Boolean>)"),
        *("<J(F)>->isUnique(v | <Integer>)", "<J(F)>->isEmpty()", "<J(F)>->notEmpty()"),
        *("<J(F)>->includes(<F>)", "<J(F)>->excludes(<F>)", "<Part>.box->isEmpty()"),
        *("<J(F)>->includesAll(<Set(F)>)", "<J(F)>->excludesAll(<Bag(F)>)"),
    ],
    "Part": ["<Part>.next", "<Part>.previous", "<Box>.favourite", f"<{PAIR_TYPE}>.b"],
    "Box": ["<Part>.box"],
    "any": [
        *("if <Boolean> then <E> else <E> endif", "(let v : F = <F> in <E>)"),
        *("<J(E)>->any(v | <Boolean>)", "<O(E)>->first()", "<O(E)>->last()"),
        *("<O(E)>->at(<Integer>)", "<J(E)>->single()", "<J(F)>->iterate(v; w : E = <E> | <E>)"),
    ],
    "collection": [
        *("K{<E>, <E>}", "K{<E>, <E>, <E>}", "<J(E)>->asK()", "<J(E)>->asK()"),
        *("<K(E)>->select(v | <Boolean>)", "<K(E)>->reject(v | <Boolean>)"),
        *("<K(E)>->including(<E>)", "<K(E)>->excluding(<E>)", "<K(E)>->union(<K(E)>)"),
        "if <Boolean> then <K(E)> else <K(E)> endif",
    ],
    "Set": [
        "(<K(E)> - <K(E)>)",
        "<K(E)>->symmetricDifference(<K(E)>)",
        "<Bag(E)>->intersection(<K(E)>)",
    ],
    "Bag": [
        "<Set(F)>->collect(v | <E>)",
        "<Set(F)>->collect(v | <J(E)>)",
        "<K(E)>->intersection(<K(E)>)",
    ],
    "Sequence": [
        *("<O(F)>->collect(v | <E>)", "<O(F)>->collect(v | <J(E)>)", "<K(E)>->reverse()"),
        *("<K(E)>->append(<E>)", "<K(E)>->prepend(<E>)", "<K(E)>->insertAt(<Integer>, <E>)"),
        *("<K(E)>->subSequence(1, <Integer>)", "<Bag(E)>->sortedBy(v | <Integer>)"),
        "Sequence{<Set(E)>, <Set(E)>}->flatten()",
    ],
    "OrderedSet": [
        *("<K(E)>->append(<E>)", "<K(E)>->prepend(<E>)", "<K(E)>->insertAt(<Integer>, <E>)"),
        *("<Set(E)>->sortedBy(v | <Real>)", "<K(E)>->subOrderedSet(<Integer>, 2)"),
    ],
    "Sequence(Integer)": ["Sequence{<Part>.n..<Part>.n}", "Sequence{1..<Part>.n, 7}"],
    "Set(Part)": ["<Set(Part)>->closure(p | p.next)", "<Set(Part)>->closure(p | p.box.liked)"],
    "OrderedSet(Part)": ["<OrderedSet(Part)>->closure(p | p.sinks->select(on))"],
    "Bag(Integer)": [
        "<Set(Part)>->selectByKind(Gear).n",
        "<Set(Part)>->product(<Set(Box)>)->collect(t | t.first.n)",
    ],
}

STATEMENT_TEMPLATES = [
    *("(<Part>).n := <Integer>", "(<Part>).n := <Part>.n + 1", "(<Part>).big := <Integer>"),
    *("(<Part>).x := <Real>", "(<Part>).on := <Boolean>", "(<Part>).colour := <Colour>"),
    *("(<Box>).favourite := <Part>", "i := <Integer>", "r := <Real>", "b := <Boolean>"),
    "p := <Part>",
    *(f"{part}.n := {part}.n {sign} 1" for part in ("p", "self.pet", "p.next", "self.pet.next")
      for sign in "+-"),
    *("p.n := i", "p.big := 12 div p.n", "p.x := p.x.sqrt()", "self.pet := p.next"),
    *("i := <Part>.bump(<Integer>)", "(<Part>).bump(1)"),
    *(f"{verb} (<Box>, <Part>) {to} {name}" for name in ("Holds", "Likes", "Ranks")
      for verb, to in (("insert", "into"), ("delete", "from"))),
    *("insert (<Part>, <Part>) into Chain", "delete (p, p.next) from Chain"),
    "begin declare o : Box; o := p.box; insert (<Box>, p) into Holds; delete (o, p) from Holds end",
]  # fmt: skip


class RandomOcl:
    """Sample OCL and SOIL texts from `rng`. A `scope` maps variable names to type names."""

    def __init__(self, rng):
        self.rng = rng
        self.names = (f"v{i}" for i in itertools.count())

    def sample_type(self):
        """Return the name of a scalar or collection type."""
        if self.rng.random() < 0.6:
            return self.rng.choice(SCALAR_TYPES[:5])
        return f"{self.rng.choice(COLLECTION_KINDS)}({self.sample_element_type()})"

    def sample_element_type(self):
        """Return the name of a type for the elements of a collection."""
        return self.rng.choice((*SCALAR_TYPES, "Integer", "Integer", "Part", "Part", PAIR_TYPE))

    def sample_expression(self, type_, depth, scope):
        """Return an expression of `type_` that is nested about `depth` levels deep."""
        rng = self.rng
        visible = [name for name, declared in scope.items() if declared == type_]
        if visible and rng.random() < (0.8 if depth <= 0 else 0.2):
            return rng.choice(visible)
        kind, element = split_type(type_)
        if depth <= 0:
            templates = LEAF_TEMPLATES.get(type_, ["K{<E>, <E>}"])
        elif kind:
            templates = (
                EXPRESSION_TEMPLATES["collection"]
                + EXPRESSION_TEMPLATES[kind]
                + EXPRESSION_TEMPLATES.get(type_, []) * 2
                + LEAF_TEMPLATES.get(type_, []) * 3
            )
        else:
            templates = (
                EXPRESSION_TEMPLATES.get(type_, []) * 2
                + EXPRESSION_TEMPLATES["any"]
                + LEAF_TEMPLATES[type_]
            )
        text = self.fill_template(rng.choice(templates), kind, element, depth, scope)
        if type_ == "Boolean" and rng.random() < 0.2:
            return self.sample_condition(scope)
        return f"(let v : {type_} = null in v)" if rng.random() < 0.01 else text

    def fill_template(self, template, kind, element, depth, scope):
        """Return `template` with a random expression for each placeholder."""
        rng = self.rng
        substitutions = {
            "E": element,
            "F": self.sample_element_type(),
            "K": kind,
            "J": rng.choice(COLLECTION_KINDS),
            "O": rng.choice(COLLECTION_KINDS[2:]),
        }
        template = re.sub(
            r"(?:\b|(?<=as))[EFKJO]\b", lambda match: substitutions[match[0]], template
        )
        new_names = {"v": next(self.names), "w": next(self.names)}
        source = re.match(r"<\w+\((.*?)\)>->", template)
        bound = {}
        if re.search(r"\bv\b", template):
            bound[new_names["v"]] = source[1] if source else substitutions["F"]
        if re.search(r"\bw\b", template):
            bound[new_names["w"]] = element if "iterate" in template else source[1]
        scope_start = max(template.find(" | "), template.find(" in "))

        def fill_placeholder(match):
            inner = scope | bound if 0 <= scope_start < match.start() else scope
            return self.sample_expression(match[1], depth - 1 - (rng.random() < 0.3), inner)

        pattern = r"<([A-Z][\w(),:]*)>|\b([vw])\b"
        return re.sub(
            pattern,
            lambda match: new_names[match[2]] if match[2] else fill_placeholder(match),
            template,
        )

    def make_checksum(self, text, type_):
        """Return a Real expression that distinguishes the values of `text`, including null."""
        kind, element = split_type(type_)
        name, item = next(self.names), next(self.names)
        if kind:
            term = self.make_checksum(item, element)
            value = f"{name}->iterate({item}; h : Real = 1 | h * 1.37 + {term})"
        elif type_ == PAIR_TYPE:
            first = self.make_checksum(f"{name}.a", "Integer")
            value = f"{first} * 7 + {self.make_checksum(f'{name}.b', 'Part')}"
        else:
            value = {
                "Boolean": f"if {name} then 1 else 0 endif",
                "Colour": f"Sequence{{#red, #green, #blue}}->indexOf({name})",
                "String": f"Sequence{{'a', 'cog', 'nut', 'bolt'}}->indexOf({name})",
                **dict.fromkeys(("Part", "Box"), f"{name}.id"),
            }.get(type_, name)
        return f"(let {name} : {type_} = {text} in if {name} = null then -99.5 else {value} endif)"

    def sample_condition(self, scope):
        """Return a condition on a few shared paths, from which the compiler can derive facts."""
        rng = self.rng
        starts = ["self.pet", *(name for name, type_ in scope.items() if type_ == "Part")]
        part = rng.choice(starts) + rng.choice(["", "", ".next"])
        sign = rng.choice(["<", "<=", ">", ">="])
        bound = rng.choice(["-4", "0", "3", "4", "self.pet.n"])
        templates = [
            f"{part}.n {sign} {bound}",
            f"{bound} {sign} {part}.n",
            f"{part}.x {sign} {bound}",
        ] * 2
        templates += [
            f"{part} = null",
            f"{part} <> null",
            f"{part}.isDefined()",
            f"{part}.next->isEmpty()",
        ]
        templates += [f"i {sign} {bound}"] * ("i" in scope)
        if rng.random() < 0.4:
            operator = rng.choice(["and", "or", "implies"])
            return f"({self.sample_condition(scope)} {operator} {self.sample_condition(scope)})"
        return f"({rng.choice(['', '', 'not '])}({rng.choice(templates)}))"

    def sample_statement(self, depth, scope):
        """Return a statement that is nested up to `depth` levels deep."""
        choice = self.rng.random()
        if depth and choice < 0.25:
            then, otherwise = (self.sample_statement(depth - 1, scope) for _ in range(2))
            condition = (
                self.sample_condition(scope)
                if choice < 0.2
                else self.sample_expression("Boolean", 1, scope)
            )
            return f"if {condition} then {then} else {otherwise} end"
        if depth and choice < 0.4:
            name, kind = next(self.names), self.rng.choice(("Set", "OrderedSet"))
            body = self.sample_statement(depth - 1, scope | {name: "Part"})
            return (
                f"for {name} in {self.sample_expression(f'{kind}(Part)', 0, scope)} do {body} end"
            )
        if depth and choice < 0.45:
            body = self.sample_statement(0, scope)
            loop = f"while k < p.n and k < 3 do {body}; k := k + 1 end"
            return f"begin declare k : Integer; k := 0; {loop} end"
        if depth and choice < 0.7:
            return "; ".join(self.sample_statement(depth - 1, scope) for _ in range(2))
        return self.fill_template(self.rng.choice(STATEMENT_TEMPLATES), "", "", 2, scope)


def split_type(type_):
    """Return the collection kind of `type_`, or an empty string, and its element type."""
    kind, _, rest = type_.partition("(")
    return (kind, rest[:-1]) if kind in COLLECTION_KINDS else ("", type_)


def sample_state(rng):
    """Return a random state as a dict, and the SOIL that produces it from the instance."""
    parts, boxes = ["p1", "g1", "p2", "g2"], ["b1", "b2"]
    state, soil = {}, []
    for part in parts:
        values = {
            "n": rng.randint(-4, 4),
            "big": rng.choice([0, 1, -3, 10, -1000]),
            "x": rng.choice([0.0, 1.0, -2.5, 0.5, rng.randint(-40, 40) / 8]),
            "on": rng.random() < 0.5,
            "colour": rng.choice(["red", "green", "blue"]),
        }
        state |= {f"{part}.{name}": value for name, value in values.items()}
        soil += [
            f"{part}.{name} := {'#' * (name == 'colour')}{str(value).lower()}"
            for name, value in values.items()
        ]
        state |= {f"{part}.box": None, f"{part}.box.position": 0}
    pet = state["root.pet"] = rng.choice([*parts, None])
    soil.append(f"root.pet := {pet or 'null'}")
    for part in rng.sample(parts, rng.randint(0, 3)):
        box = state[f"{part}.box"] = rng.choice(boxes)
        state[f"{part}.box.position"] = sum(state[f"{other}.box"] == box for other in parts)
        soil.append(f"insert ({box}, {part}) into Holds")
    for part, follower in zip(parts, rng.sample([*parts, None, None], 4), strict=True):
        state[f"{part}.next"] = follower
        soil += [f"insert ({part}, {follower}) into Chain"] * bool(follower)
    for box in boxes:
        favourite = state[f"{box}.favourite"] = rng.choice([*parts, None])
        soil.append(f"{box}.favourite := {favourite or 'null'}")
        state[f"{box}.liked"] = [part for part in parts if rng.random() < 0.5]
        state[f"{box}.ranking"] = rng.sample(parts, rng.randint(0, 3))
        soil += [f"insert ({box}, {part}) into Likes" for part in state[f"{box}.liked"]]
        soil += [f"insert ({box}, {part}) into Ranks" for part in state[f"{box}.ranking"]]
    return state, "; ".join(soil)
