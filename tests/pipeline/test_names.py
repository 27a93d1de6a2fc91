"""Names and text from a model stay data in generated code."""

import keyword
import subprocess
import sys
from xml.sax.saxutils import quoteattr

import pytest

import umlrl as api
from umlrl.codegen.symbols import RESERVED_NAMES, STATE_FIELDS, SUPPORT_MODULE_BY_NAME

UNUSUAL_NAMES = [
    *("lambda", "class", "None", "s", "math", "State", "range", "2nd", "_", "温度", "naïve", "ﬁle"),
    *("two words", '"""', "'; raise SystemExit #", "{{ 1 / 0 }}", "{0}", "back\\", "a|b", "<b>"),
    "coding: rot13",
]

XMI = """<uml:Model xmlns:xmi="http://www.omg.org/spec/XMI/20131001" xmi:id="m" name={name}
    xmlns:uml="http://www.eclipse.org/uml2/5.0.0/UML">
  <packagedElement xmi:type="uml:Enumeration" xmi:id="e" name={enumeration}>
    <ownedLiteral xmi:id="first" name="first"/><ownedLiteral xmi:id="second" name={name}/>
  </packagedElement>
  <packagedElement xmi:type="uml:Class" xmi:id="c" name={name}>
    <ownedAttribute xmi:id="a" name={name} type="e"/>
    <ownedAttribute xmi:id="b" name="plain" type="e"/>
    <ownedRule xmi:id="r" name={name} constrainedElement="c">
      <specification xmi:type="uml:OpaqueExpression" xmi:id="o">
        <language>OCL</language><body>plain &lt;&gt; #first -- \"\"\" \\</body>
      </specification>
    </ownedRule>
  </packagedElement>
</uml:Model>"""


@pytest.mark.parametrize("name", UNUSUAL_NAMES)
def test_any_model_name_gives_runnable_package(umlrl, tmp_path, name):
    path = tmp_path / "m.xmi"
    path.write_text(XMI.format(name=quoteattr(name), enumeration=quoteattr(name + "s")), "utf-8")
    env = api.make(path, compiled=False)
    env.reset(seed=0)
    assert env.action_names[-1].endswith(f".plain.set({name})")
    assert env.step(len(env.action_names) - 1)[1:3] == (10, True)
    umlrl("generate", path)
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "generated"]
    assert subprocess.run(ruff, capture_output=True, text=True).stdout == "All checks passed!\n"


def test_model_may_use_reserved_names_of_generated_code(inline_model):
    reserved = {"self", "result", "in", "if", "else", "and", "or", "not", "for", "while", "class"}
    candidates = {
        *keyword.kwlist,
        *RESERVED_NAMES,
        *SUPPORT_MODULE_BY_NAME,
        *STATE_FIELDS,
        "s",
        "why",
        "action",
        "stage",
    }
    names = sorted(
        n for n in candidates - reserved - {"begin", "div", "import", "from"} if n[0] != "_"
    )
    attributes = "; ".join(f"{name} : Integer init: 0" for name in names)
    operations = "\n".join(
        f'@Choose({n}="Set{{1, 2}}") @Reward(value="{n}") {n}({n} : Integer) post: self.{n} = {n}'
        for n in names
    )
    plant = inline_model(
        f"model M class A attributes {attributes} operations {operations} end"
    ).reset_to()
    assert [plant.step(f"a.{name}(2)") for name in names] == [2] * len(names)
    assert plant.env.state == {f"a.{name}": 2 for name in names}
