"""Compares `umlrl.Session` with Python's other OCL libraries, and shows how it scales.

The peers are ocl-py and BESSER's B-OCL. Each one's answers are checked before it is timed.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ocl
from besser.BUML.metamodel import object as objects
from besser.BUML.metamodel import structural
from bocl.OCLWrapper import OCLWrapper
from timing import MODELS, compare_rates, print_table, use_one_core

import umlrl
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.passes import load_model

DRILLS = 200
MODEL = """model Shop
class Line end
class Drill attributes wear : Integer end
association Has between Line[1] role line Drill[*] role drills end
"""
CONSTANT = "Sequence{1..10}->select(n | n > 3)->collect(n | n * n)->sum() = 371"
# Each is true of the line. B-OCL is timed only on those that it can evaluate.
INVARIANTS = {
    "forAll": ("self.drills->forAll(d | d.wear >= 0)", True),
    "select": ("self.drills->select(d | d.wear > 4)->size() > 0", True),
    "pairs": ("self.drills->forAll(a | self.drills->forAll(b | a = b or a.wear <> b.wear))", False),
}


def generate_commands(drills):
    yield "create line : Line"
    for n in range(drills):
        yield from (f"create d{n} : Drill", f"d{n}.wear := {n}", f"insert (line, d{n}) into Has")


class Line(ocl.OCLTerm):
    def __init__(self, drills):
        self.drills = drills


class Drill(ocl.OCLTerm):
    def __init__(self, wear):
        self.wear = wear


def make_bocl_checker():
    """Build the same objects in BESSER, and return a function that checks an invariant on them."""
    wear = structural.Property("wear", structural.IntegerType)
    line, drill = structural.Class("Line"), structural.Class("Drill", {wear})
    near = structural.Property("line", line, multiplicity=structural.Multiplicity(1, 1))
    far = structural.Property("drills", drill, multiplicity=structural.Multiplicity(0, "*"))
    has = structural.BinaryAssociation("Has", {near, far})
    line_object, parts = objects.Object("line", line), []
    for n in range(DRILLS):
        slot = objects.AttributeLink(objects.DataValue(structural.IntegerType, n), wear)
        parts.append(objects.Object(f"d{n}", drill, [slot]))
        ends = [objects.LinkEnd("near", near, line_object), objects.LinkEnd("far", far, parts[-1])]
        objects.Link(f"link{n}", has, ends)
    model = structural.DomainModel("Shop", {line, drill}, {has})
    wrapper = OCLWrapper(model, objects.ObjectModel("shop", {line_object, *parts}))
    return lambda text: wrapper.evaluate(
        structural.Constraint("holds", line, f"context Line inv holds: {text}", "OCL")
    )


def make_workload(evaluate, count):
    def run_round():
        for _ in range(count):
            assert evaluate() is True
        return count

    return run_round


def compare_invariant(directory, name, line, bocl):
    text, is_supported_by_bocl = INVARIANTS[name]
    path = directory / f"{name}.use"
    path.write_text(f"{MODEL}constraints context Line inv holds: {text}", "utf-8")
    session, count = umlrl.Session(path), 20 if is_supported_by_bocl else 1
    for command in (*generate_commands(DRILLS), "self := line"):
        session.execute(command)
    peers = {"ocl-py": make_workload(lambda: ocl.eval_ocl(text, self=line), count)}
    if is_supported_by_bocl:
        peers["B-OCL"] = make_workload(lambda: bocl(text), count)
    ours = make_workload(lambda: session.evaluate(text).value, count)
    yield from compare_rates(f"{name} over {DRILLS} objects, from text", ours, peers, 2, rounds=5)
    compiled = eval(ocl.compile(text)[0], vars(ocl.ocl))
    peers = {"ocl-py": make_workload(lambda: ocl.eval_python(compiled, self=line), count)}
    ours = make_workload(lambda: session.check()["Line::holds"], count)
    yield from compare_rates(f"{name} over {DRILLS} objects, compiled", ours, peers, 2, rounds=5)


def compare_libraries(directory):
    session = umlrl.Session()
    ours = make_workload(lambda: session.evaluate(CONSTANT).value, 50)
    peers = {"ocl-py": make_workload(lambda: ocl.eval_ocl(CONSTANT), 50)}
    yield from compare_rates("a short query, from text", ours, peers, 2, rounds=5)
    line, bocl = Line([Drill(n) for n in range(DRILLS)]), make_bocl_checker()
    for name in INVARIANTS:
        yield from compare_invariant(directory, name, line, bocl)


def generate_classes(count):
    return "model Many\n" + "".join(
        f"class C{n} attributes x : Integer\n"
        "operations add(k : Integer) begin self.x := self.x + k end pre: k > 0 end\n"
        f"association A{n} between C{n}[*] role from{n} C{(n + 1) % count}[*] role to{n} end\n"
        f"constraints context C{n} inv: to{n}->forAll(x > 0)\n"
        for n in range(count)
    )


def time_loading(directory, model, script):
    path = directory / "large.use"
    path.write_text(model, "utf-8")
    path.with_suffix(".soil").write_text("".join(f"!{command}\n" for command in script), "utf-8")
    start_time = time.process_time()
    load_model(ModelSource(path)).diagnostics.raise_errors()
    return time.process_time() - start_time


def time_command(*arguments):
    def get_child_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = get_child_seconds()
    subprocess.run([sys.executable, "-m", "umlrl", *arguments], check=True, capture_output=True)
    return get_child_seconds() - before


def time_workloads(directory):
    for count in (20, 200, 2000):
        yield f"read {count:,} classes", time_loading(directory, generate_classes(count), ())
    for count in (100, 1000, 10_000):
        yield (
            f"make {count:,} objects and links",
            time_loading(directory, MODEL, generate_commands(count)),
        )
    festo = str(MODELS / "festo" / "festo.use")
    for label, arguments in {
        "umlrl eval 1+1": ("eval", "1+1"),
        "umlrl eval festo.use line.np": ("eval", festo, "line.np"),
        "umlrl check festo.use": ("check", festo),
    }.items():
        yield f"`{label}`", min(time_command(*arguments) for _ in range(5))


def main():
    use_one_core()
    with tempfile.TemporaryDirectory() as directory:
        print_table(compare_libraries(Path(directory)))
        print("\n| work | CPU seconds |\n| --- | --- |")
        for label, seconds in time_workloads(Path(directory)):
            print(f"| {label} | {seconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
