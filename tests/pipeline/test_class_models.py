"""What `check` and `generate` say about class models that were not written for umlrl."""

from pathlib import Path

import pytest

from umlrl import Session, make

HORN = """model Horn
class Horn attributes on : Boolean init: false
operations sound() begin self.on := true; WriteLine('sounding') end end"""


@pytest.mark.parametrize("command", ["check", "generate"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            """@Task(objects="1", until="safe") model M
            class Crate attributes mass : Integer init: 1 end
            constraints context a : Crate inv:
              Crate.allInstances()->forAll(b | a.mass = b.mass implies a = b)""",
            "m.use:1: error: M has no state to start from",
        ),
        (
            """model M class A attributes on : Boolean init: false
            operations @Event() flip() post: on = not on@pre constraints inv: on or not on end""",
            "m.use:1: error: M has no state to start from",
        ),
        (
            # Only a random start has `stuck`: no step from the instance sets it.
            """@Task(start="random") model M class A attributes stuck : Boolean init: false
            operations free() post: not stuck  wait() begin end
            @Event(probability="if stuck then 2 else 0 endif") slip() begin end
            constraints inv: not stuck end""",
            "m.use:3: error: the probability of A::slip is 2",
        ),
    ],
    ids=["random", "triggered", "fault"],
)
def test_failing_reset_or_step_is_an_error(umlrl, command, text, expected):
    Path("m.use").write_text(text, encoding="utf-8")
    assert expected in umlrl(command, "m.use", code=1)
    assert not Path("generated").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("class Tag operations check() constraints inv: true end", "warning: nothing can change"),
        (
            """class Rack attributes slot : Integer init: 3 end class Slot end
            association Holds between Rack[1] Slot[*] end""",
            "warning: attribute `Rack::slot` hides role `slot` of `Holds`",
        ),
        (
            "class Gauge operations read() : Integer = 1 post: result = 2 end",
            "warning: postcondition Gauge::read::post1 is false: gauge.read() is 1",
        ),
        (
            "class G operations twice(n : Integer) : Integer = 2 * n post: result < 10 end",
            "warning: postcondition G::twice::post1 is false: g.twice(10) is 20",
        ),
    ],
)
def test_likely_mistake_is_a_warning(umlrl, text, expected):
    Path("m.use").write_text(f"model M {text}", encoding="utf-8")
    assert expected in umlrl("check", "m.use")


@pytest.mark.parametrize("suffix", ["use", "uml"])
def test_write_line_is_an_output_and_survives_conversion(umlrl, suffix):
    Path("m.use").write_text(HORN, encoding="utf-8")
    umlrl("convert", "m.use", "-o", f"copy.{suffix}")
    for path in ("m.use", f"copy.{suffix}"):
        env = make(path, compiled=False)
        env.reset(seed=0)
        assert env.action_names == ["noAction", "horn.sound()"]
        assert env.step("horn.sound()")[-1]["outputs"] == ("horn.WriteLine('sounding')",)
        assert env.state == {"horn.on": True}


def test_interpreter_runs_write_line(model_file):
    session = Session(model_file(HORN))
    session.execute("h := new Horn('h'); Write('first'); h.sound()")
    assert session.evaluate("h.on").value is True
