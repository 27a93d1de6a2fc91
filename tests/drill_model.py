"""Provide a small USE model and loading helpers for the front end and interpreter tests."""

from umlrl.frontend.readers.formats.use.reader import UseReader
from umlrl.frontend.session import ShellSession
from umlrl.frontend.typecheck.driver import check_model
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.machines.preparation import prepare_machines

DRILL_MODEL = """model Plant
enum Mode { Off, Slow, Fast }
enum Lamp { Off, On }
dataType Point operations Point(x : Integer, y : Integer) end
abstract class Device attributes name : String end
class Drill < Device
attributes
  wear : Integer init: 0
  mode : Mode
  at : Point
  spare : Drill
  worn : Boolean derive: wear > 2
operations
  run(n : Integer) begin self.wear := self.wear + n end
    pre positive: n > 0
    post bounded: wear < 10
  service() post: wear = 0
  idle()
  twice(n : Integer) : Integer = 2 * n
  depth(n : Integer) : Integer =
    if n = 0 then 0 else Set{n}->collect(k | depth(k - 1))->sum() + 1 endif
  spin() begin self.spin() end
statemachines
  psm Status states s : initial  fresh  used
  transitions s -> fresh  fresh -> used { run() }  used -> used { run() }
    used -> fresh { service() }
  end
end
class Line attributes load : Real end
composition Has between Line[0..1] role line  Drill[*] role drills ordered end
association Slot between Line[*] role host qualifier (key : Integer)  Drill[0..1] role slot end
associationclass Job between Drill[*] role giver  Drill[*] role taker end
"""


def load_model(path):
    """Return the type-checked model in the USE file `path`, or None, and the diagnostics."""
    diagnostics = Diagnostics()
    model = UseReader(diagnostics).read_model(path)
    if model:
        prepare_machines(model, diagnostics)
        check_model(model, diagnostics)
    return model, diagnostics


def load_model_text(directory, text):
    """Write `text` to `m.use` in `directory`, and load it with `load_model`."""
    path = directory / "m.use"
    path.write_text(text, "utf-8")
    return load_model(path)


def start_drill_session(directory):
    """Start a session with a line `l` that has the drills `b` and `a`, created in that order."""
    model, diagnostics = load_model_text(directory, DRILL_MODEL)
    diagnostics.raise_errors()
    session = ShellSession(model)
    session.execute("new Line('l'); new Drill('b'); new Drill('a')")
    session.execute("insert (l, b) into Has; insert (l, a) into Has")
    return session
