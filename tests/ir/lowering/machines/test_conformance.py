"""Generated code against scenarios of the W3C SCXML and OMG PSSM test suites, and of UML 2.5.1.

Each case is this project's own chart for the rule that the named test checks. SCXML's raised
events become logged words or calls, and where SCXML fixes an order that UML leaves open, the
expected order is the manual's. Every chart starts in the silent state `W`.
"""

import pytest

INCREMENT = "self.n := self.n + 1"

# A case is: vertices, transitions separated by " , ", events, and the log or its distribution.
SCXML_CASES = {
    "144 events are handled in order": ("A B", "W -> A x , A -> B y", "x y", "+A -A +B"),
    "147 an effect takes one branch": (
        "A B",
        f"W -> A go / if false then self.n := 5 else {INCREMENT} end , A -> B [n = 1]",
        "go",
        "+A -A +B",
    ),
    "155 a loop ends before completion": (
        "A B",
        "W -> A go / for k in Sequence{1..3} do self.n := self.n + k end , A -> B [n = 6]",
        "go",
        "+A -A +B",
    ),
    "158 statements run in order": ("A", "W -> A go / t; u", "go", "t u +A"),
    "175 a delay is read from a variable": (
        "A B C",
        "W -> A go / self.n := 3 , A -> B after(n) , A -> C after(2)",
        "go tick tick tick",
        "+A -A +C",
    ),
    "185 an event precedes a delay": (
        "A B C",
        "W -> A go , A -> B after(2) , A -> C x",
        "go tick x tick",
        "+A -A +C",
    ),
    "208 leaving cancels a delay": (
        "A B",
        "W -> A go , A -> B after(2) , A -> A x",
        "go tick x tick",
        "+A -A +A",
    ),
    "287 a guard sees an assignment": (
        "A B C",
        f"W -> A go / {INCREMENT} , A -> B [n = 1] , A -> C [else]",
        "go",
        "+A -A +B",
    ),
    "309 an undefined guard is false": (
        "A B C",
        "W -> A go , A -> B [1 / n > 0] , A -> C [else]",
        "go",
        "+A -A +C",
    ),
    "310 a guard tests a parallel state": (
        "P{a b | c}",
        "W -> P go , a -> b [self.oclIsInState(c)]",
        "go",
        "+P +a +c -a +b",
    ),
    "355 the start is left at once": ("A", "W -> A", "", "+A"),
    "364 an initial transition forks deeply": (
        "S{i:initial f:fork T{x P{a b | c d}}}",
        "W -> S go , i -> f , f -> b , f -> d",
        "go",
        "+S +T +P +b +d",
    ),
    "372 completion follows entry into a final state": (
        "S{i:initial f:final} B",
        f"W -> S go , i -> f / {INCREMENT} , S -> B [n = 1]",
        "go",
        "+S -S +B",
    ),
    "387 shallow history defaults": (
        "S{A{a b} B{c d} H:shallowHistory}",
        "W -> H go , H -> B",
        "go",
        "+S +B +c",
    ),
    "387 deep history defaults": (
        "S{A{a b} B{c d} H:deepHistory}",
        "W -> H go , H -> d",
        "go",
        "+S +B +d",
    ),
    "388 both histories of one region": (
        "S{A{a b} H:shallowHistory D:deepHistory} X",
        "W -> b go , S -> X out , X -> D deep , X -> H shallow",
        "go out deep out shallow",
        "+S +A +b -b -A -S +X -X +S +A +b -b -A -S +X -X +S +A +a",
    ),
    "399 any of several triggers": ("A B", "W -> A x, y , A -> B x, y", "y x", "+A -A +B"),
    "403a a child precedes its parent": (
        "S{a b} X Y",
        "W -> S go , S -> X x , a -> b x , b -> a y [false] , S -> Y y",
        "go x y",
        "+S +a -a +b -b -S +Y",
    ),
    "403b a parallel state's transition fires once": (
        "P{a | b}",
        "W -> P go , P .. P x / t",
        "go x",
        "+P +a +b t",
    ),
    "403c a transition that leaves conflicts with orthogonal regions": (
        "P{a | b} X",
        "W -> P go , a .. a x / t , b -> X x",
        "go x",
        {"+P +a +b t": 0.5, "+P +a +b -a -b -P +X": 0.5},
    ),
    "404 exits precede the effect": (
        "S{P{a | b} X}",
        "W -> S go , P -> X x / t",
        "go x",
        "+S +P +a +b -a -b -P t +X",
    ),
    "405 effects of parallel transitions": (
        "P{a b | c d}",
        "W -> P go , a -> b / t , c -> d / u",
        "go",
        "+P +a +c -a t +b -c u +d",
    ),
    "406 entries follow the effect": (
        "S{x P{a | b}}",
        "W -> S go , x -> P / t",
        "go",
        "+S +x -x t +P +a +b",
    ),
    "407 exit precedes the next guard": (
        "A B C",
        "W -> A go , A -> B , B -> C [not self.oclIsInState(A)]",
        "go",
        "+A -A +B -B +C",
    ),
    "409 an exited state is inactive": (
        "A B C",
        "W -> A go , A -> B x / self.flag := self.oclIsInState(A) , B -> C [not flag]",
        "go x",
        "+A -A +B -B +C",
    ),
    "411 a state is active before its children": (
        "S{i:initial a b}",
        "W -> S go , i -> a / self.flag := self.oclIsInState(S) and not self.oclIsInState(a)"
        " , a -> b [flag]",
        "go",
        "+S +a -a +b",
    ),
    "412 the initial effect lies between two entries": (
        "S{i:initial a}",
        "W -> S go , i -> a / t",
        "go",
        "+S t +a",
    ),
    "413 all targets are active before any guard": (
        "f:fork P{a b x | c d}",
        "W -> f go , f -> b , f -> d , b -> x [self.oclIsInState(d)]",
        "go",
        "+P +b +d -b +x",
    ),
    "415 a finished machine takes no event": ("f:final", "W -> f go / t", "go go", "t invalid"),
    "416 a final state completes its parent": (
        "S{T{a f:final} X}",
        "W -> S go , a -> f , T -> X",
        "go",
        "+S +T +a -a -T +X",
    ),
    "417 all regions complete a parallel state": (
        "P{a f:final | b g:final} X",
        "W -> P go , a -> f , b -> g , P -> X",
        "go",
        "+P +a +b -a -b -P +X",
    ),
    "419 completion precedes other events": (
        "A B X",
        "W -> A go , A -> B , A -> X x",
        "go x",
        "+A -A +B invalid",
    ),
    "421 an unmatched event changes nothing": (
        "A B",
        "W -> A go , A -> B y , B -> A x",
        "go x y",
        "+A invalid -A +B",
    ),
    "503 an internal transition exits nothing": ("A", "W -> A go , A .. A x / t", "go x", "+A t"),
    "504 an external transition exits up to the common ancestor": (
        "S{P{a | b}}",
        "W -> P go , P -> a x / t",
        "go x",
        "+S +P +a +b -a -b -P t +P +a +b",
    ),
    "505 a local transition keeps its source": (
        "S{a}",
        "W -> S go , S => a x / t",
        "go x",
        "+S +a -a t +a",
    ),
    "506 a local transition out of its source is external": (
        "S{a} X",
        "W -> S go , S => X x / t",
        "go x",
        "+S +a -a -S t +X",
    ),
    "570 one final region does not complete its state": (
        "P{a f:final | b g:final} X",
        "W -> P go , a -> f x , b -> g y / t , P -> X",
        "go x tick y",
        "+P +a +b -a -b t -P +X",
    ),
    "576 a deep target enters all its ancestors": (
        "S{T{x P{a b | c d}}}",
        "W -> b go",
        "go",
        "+S +T +P +b +c",
    ),
    "579 the history default runs only once": (
        "S{i:initial H:shallowHistory a b}",
        "W -> S go , i -> H / t , H -> a / u , a -> b x , S -> S y",
        "go x y",
        "+S t u +a -a +b -b -S +S t +b",
    ),
    "580 a history is never the active state": (
        "S{a b H:shallowHistory}",
        "W -> S go , a -> b , S -> H x",
        "go x",
        "+S +a -a +b -b -S +S +b",
    ),
}

PSSM_CASES = {
    "Event 015 two completion transitions": (
        "A B C",
        "W -> A go , A -> B , A -> C",
        "go",
        {"+A -A +B": 0.5, "+A -A +C": 0.5},
    ),
    "Event 016 A a completed state still takes events": (
        "S{a f:final} X",
        "W -> S go , a -> f x / t , S -> X x / u",
        "go x x",
        "+S +a -a t -S u +X",
    ),
    "Transition 019 parallel transitions reach a join": (
        "P{a b | c d} j:join X",
        "W -> P go , a -> b x , c -> d x , b -> j / t , d -> j / u , j -> X",
        "go x",
        "+P +a +c -a +b -c +d -b -d -P t u +X",
    ),
    "Entering 010 one region explicitly and one by default": (
        "S{i:initial a b | k:initial c}",
        "W -> b go , i -> a / t , k -> c / u",
        "go",
        "+S +b u +c",
    ),
    "Entering 011 each initial effect once": (
        "S{i:initial a | k:initial c}",
        "W -> S go , i -> a / t , k -> c / u",
        "go",
        "+S t +a u +c",
    ),
    "Exiting 001 innermost first in each region": (
        "S{A{a} | b} X",
        "W -> S go , S -> X x",
        "go x",
        "+S +A +a +b -a -A -b -S +X",
    ),
    "Exiting 003 nested parallel regions": (
        "S{A{a | b}} X",
        "W -> S go , S -> X x",
        "go x",
        "+S +A +a +b -a -b -A -S +X",
    ),
    "Choice 001 guards see earlier effects": (
        "c:choice d:choice X",
        f"W -> c go , c -> d [n < 4] / t; {INCREMENT} , d -> c , c -> X [else]",
        "go",
        "t t t t +X",
    ),
    "Choice 002 several guards hold": (
        "c:choice X",
        "W -> c go , c -> X / t , c -> X / u , c -> X / v",
        "go",
        {"t +X": 1 / 3, "u +X": 1 / 3, "v +X": 1 / 3},
    ),
    "Choice 003 else": (
        "c:choice X",
        "W -> c go , c -> X [n = 1] / t , c -> X [else] / u",
        "go",
        "u +X",
    ),
    "Choice 005 a junction is static and a choice dynamic": (
        "S{i:initial j:junction c:choice a b}",
        f"W -> S go / {INCREMENT} , i -> j , j -> c [n = 0] , j -> a [else]"
        " , c -> b [n = 1] , c -> a [else]",
        "go",
        "+S +b",
    ),
    "Junction 001 each segment has its effect": (
        "S{i:initial j:junction a}",
        "W -> S go , i -> j / t , j -> a / u",
        "go",
        "+S t u +a",
    ),
    "Junction 002 a closed junction disables the transition": (
        "j:junction A X",
        "W -> j x / t , j -> A [n > 0] , W -> X y / u",
        "x y",
        "invalid u +X",
    ),
    "Junction 003 several paths are open": (
        "j:junction k:junction A B",
        "W -> j go , j -> A / t , j -> k / u , k -> B [n = 0] , k -> A [n = 1]",
        "go",
        {"t +A": 0.5, "u +B": 0.5},
    ),
    "Junction 004 a closed junction in a default region": (
        "S{a b | i:initial j:junction c} X",
        "W -> b x , i -> j , j -> c [n > 0] , W -> X y",
        "x y",
        "invalid +X",
    ),
    "Junction 005 an open junction in a default region": (
        "S{a b | i:initial j:junction c d}",
        f"W -> b go / {INCREMENT} , i -> j , j -> c [n = 0] / t , j -> d [n > 0]",
        "go",
        "+S +b t +c",
    ),
    "Fork 002 inside a composite state": (
        "S{f:fork P{a b | c d}}",
        "W -> f go / t , f -> b / u , f -> d / v",
        "go",
        "t +S u v +P +b +d",
    ),
    "Join 002 inside a composite state": (
        "S{P{a | b} j:join} X",
        "W -> S go , a -> j / t , b -> j / u , j -> X / v",
        "go",
        "+S +P +a +b -a -b -P t u -S v +X",
    ),
    "Join 003 guards after a join": (
        "P{a | b} j:join X Y",
        "W -> P go , a -> j , b -> j , j -> X [n > 0] , j -> Y [n = 0]",
        "go",
        "+P +a +b -a -b -P +Y",
    ),
    "Final 001 completion propagates level by level": (
        "S{T{a f:final} g:final} X",
        "W -> S go , a -> f x / t , T -> g / u , S -> X / v",
        "go x",
        "+S +T +a -a t -T u -S v +X",
    ),
    "History 001-A a self-transition into deep history": (
        "S{A{a b} H:deepHistory}",
        "W -> b go , S -> H x",
        "go x",
        "+S +A +b -b -A -S +S +A +b",
    ),
    "History 001-B the default effect follows the entry": (
        "S{a B{b} H:deepHistory}",
        "W -> H go , H -> B / t",
        "go",
        "+S t +B +b",
    ),
    "History 001-C deep history of one region only": (
        "S{a b | c D{d e} H:deepHistory}",
        "W -> e go , a -> b , S -> H x",
        "go x",
        "+S +a +D +e -a +b -b -e -D -S +S +a +D +e -a +b",
    ),
    "History 002-A shallow history restarts below": (
        "S{x A{a b} H:shallowHistory}",
        "W -> A go , a -> b , S -> H y",
        "go y",
        "+S +A +a -a +b -b -A -S +S +A +a -a +b",
    ),
    "History 002-C empty history": ("S{a b H:shallowHistory}", "W -> H go", "go", "+S +a"),
    "History 002-D the default follows a final state": (
        "S{a b f:final H:shallowHistory}",
        "W -> S go , a -> f x , S -> H / t , H -> b / u",
        "go x",
        "+S +a -a -S t +S u +b",
    ),
    "Terminate 001 other states are not exited": (
        "S{a | b z:terminate}",
        "W -> S go , b -> z , a .. a x",
        "go x",
        "+S +a +b -b invalid",
    ),
}

UML_CASES = {
    "figure 14.2": (
        "S{S1{S11 p:exitPoint} T1{T11{T111 q:entryPoint}}}",
        "W -> S go , S11 -> p x / t1 , p -> q / t2 , q -> T111 / t3",
        "go x",
        "+S +S1 +S11 -S11 t1 -S1 t2 +T1 +T11 t3 +T111",
    ),
    "an entry point with no transition enters by default": (
        "S{a p:entryPoint}",
        "W -> p go",
        "go",
        "+S +a",
    ),
    "a junction behind an entry point's default region": (
        "S{a b p:entryPoint | i:initial j:junction c}",
        "W -> p go , p -> b , i -> j , j -> c [n > 0]",
        "go",
        "invalid",
    ),
    "an inner exit overrides an outer internal transition": (
        "S{a} X",
        "W -> S go , a -> X x , S .. S x / t",
        "go x",
        "+S +a -a -S +X",
    ),
    "an inner internal transition overrides an outer exit": (
        "S{a} X",
        "W -> S go , a .. a x / t , S -> X x",
        "go x",
        "+S +a t",
    ),
    "a local transition does not conflict with another region": (
        "S{a b | c d}",
        "W -> S go , S => b x , c -> d x",
        "go x",
        "+S +a +c -c +d -a +b",
    ),
    "a choice that leaves cancels a later region's transition": (
        "S{a c:choice | b d} X",
        "W -> S go , a -> c x , c -> X [n = 0] , c -> a [else] , b -> d x",
        "go x",
        "+S +a +b -a -b -S +X",
    ),
    "exiting a state discards its completion event": (
        "S{a | b c} X",
        "W -> S go , a -> X , b -> c",
        "go",
        "+S +a +b -a -b -S +X",
    ),
    "completion events are dispatched in the order raised": (
        "S{a b c | d e}",
        "W -> S go , a -> b , b -> c , d -> e",
        "go",
        "+S +a +d -a +b -d +e -b +c",
    ),
}

CASES = {
    f"{suite} {name}": case
    for suite, cases in {"SCXML": SCXML_CASES, "PSSM": PSSM_CASES, "UML": UML_CASES}.items()
    for name, case in cases.items()
}


def remove_start_behaviors(machine):
    start = machine.regions[0].vertices[0]
    start.entry = start.exit = None


@pytest.mark.parametrize(
    ("vertices", "transitions", "events", "expected"), CASES.values(), ids=CASES
)
def test_generated_code_matches_the_expected_trace(
    compile_chart, vertices, transitions, events, expected
):
    compiled = compile_chart(
        f"W {vertices}", *transitions.split(" , "), edit_machine=remove_start_behaviors
    )
    expected = {expected: 1} if isinstance(expected, str) else expected
    assert compiled.get_traces(events) == pytest.approx(expected)
