"""Time and memory of `umlrl check` on exports of 5 MB and 50 MB, and of the reading alone.

The exports are made here: a chain of classes, each with attributes, OCL, an association and a
state machine with C guards. In the open ones, each class also has a guard that reads an input.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<uml:Model xmi:version="20131001" xmlns:xmi="http://www.omg.org/spec/XMI/20131001"
  xmlns:uml="http://www.eclipse.org/uml2/5.0.0/UML" xmi:id="model" name="Factory">
"""
ATTRIBUTE = """
    <ownedAttribute xmi:type="uml:Property" xmi:id="C{n}-a{k}" name="count{k}">
      <type xmi:type="uml:PrimitiveType"
        href="pathmap://UML_LIBRARIES/UMLPrimitiveTypes.library.uml#Integer"/>
      <defaultValue xmi:type="uml:LiteralInteger" xmi:id="C{n}-a{k}-default" value="{k}"/>
    </ownedAttribute>"""
CLASS = """
  <packagedElement xmi:type="uml:Class" xmi:id="C{n}" name="Station{n}">{attributes}
    <ownedRule xmi:type="uml:Constraint" xmi:id="C{n}-rule" name="Keeps">
      <specification xmi:type="uml:OpaqueExpression" xmi:id="C{n}-ocl">
        <language>OCL</language><body>count0 &lt;= count1 + previous.count2</body>
      </specification>
    </ownedRule>
    <ownedAttribute xmi:type="uml:Property" xmi:id="C{n}-end" name="previous" type="C{before}"
      association="A{n}"/>
    <ownedBehavior xmi:type="uml:StateMachine" xmi:id="C{n}-machine" name="Status">
      <region xmi:type="uml:Region" xmi:id="C{n}-region" name="Region1">
        <subvertex xmi:type="uml:Pseudostate" xmi:id="C{n}-initial"/>
        <subvertex xmi:type="uml:State" xmi:id="C{n}-idle" name="Idle"/>
        <subvertex xmi:type="uml:State" xmi:id="C{n}-busy" name="Busy"/>
        <transition xmi:type="uml:Transition" xmi:id="C{n}-t0" source="C{n}-initial"
          target="C{n}-idle"/>
        <transition xmi:type="uml:Transition" xmi:id="C{n}-t1" source="C{n}-idle"
          target="C{n}-busy" guard="C{n}-guard">
          <ownedRule xmi:type="uml:Constraint" xmi:id="C{n}-guard">
            <specification xmi:type="uml:OpaqueExpression" xmi:id="C{n}-c">
              <body>count3 != 0 &amp;&amp; {operand} % 2 == 0</body>
            </specification>
          </ownedRule>
          <trigger xmi:type="uml:Trigger" xmi:id="C{n}-start" name="start"/>
        </transition>
      </region>
    </ownedBehavior>
  </packagedElement>
  <packagedElement xmi:type="uml:Association" xmi:id="A{n}" memberEnd="C{n}-end A{n}-end">
    <ownedEnd xmi:type="uml:Property" xmi:id="A{n}-end" name="next{n}" type="C{n}"
      association="A{n}"/>
  </packagedElement>"""
COMMANDS = {
    "read": "import pathlib, sys; from umlrl.ir.diagnostics import Diagnostics;"
    "from umlrl.frontend.readers.loader import read_model;"
    "read_model(pathlib.Path(sys.argv[1]), Diagnostics())",
    "check": "import sys, umlrl.cli; umlrl.cli.main(['check', '--json', sys.argv[1]])",
}


def write_export(path: Path, megabytes: float, is_open: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(HEAD)
        n = 0
        while file.tell() < megabytes * 1e6:
            attributes = "".join(ATTRIBUTE.format(n=n, k=k) for k in range(12))
            operand = "sensor()" if is_open else "count4"
            before = max(0, n - 1)
            file.write(CLASS.format(n=n, before=before, attributes=attributes, operand=operand))
            n += 1
        file.write("\n</uml:Model>\n")


def measure_command(command: str, path: Path) -> str:
    """Run `command` in a new process, and return its CPU seconds and peak memory."""
    arguments = [sys.executable, "-c", COMMANDS[command], str(path)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        _, wait_status, usage = os.wait4(process.pid, 0)
    if exit_code := os.waitstatus_to_exitcode(wait_status):
        raise RuntimeError(f"{command} exited with code {exit_code}")
    return f"{usage.ru_utime + usage.ru_stime:8.1f} {usage.ru_maxrss / 1024:9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=float, default=[5, 50])
    sizes = parser.parse_args().megabytes
    print("export   MB   read s   read MB  check s  check MB")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "factory.uml"
        for kind in ("closed", "open"):
            for size in sizes:
                write_export(path, size, kind == "open")
                figures = measure_command("read", path), measure_command("check", path)
                print(f"{kind:6} {size:4g}", *figures, flush=True)


if __name__ == "__main__":
    main()
