"""Malformed, oversized and unsafe files are rejected, and unusual encodings are accepted."""

import io
import os
import random
import socket
import subprocess
import sys
import zipfile

import pytest
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_pump,
    build_region,
    build_state,
    build_transition,
    build_xmi,
    read_sample,
    read_valid_sample,
)

from umlrl.frontend.readers.formats.xmi import parsing
from umlrl.frontend.readers.loader import read_model, summarize_model
from umlrl.ir.diagnostics import Diagnostics

SAMPLE = build_pump(build_transition("Off", "On", "démarrer", "a > 0", "a--"))


def build_archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def add_doctype(doctype, content=SAMPLE):
    return content.replace("<xmi:XMI", f"{doctype}<xmi:XMI", 1)


def build_entity_bomb():
    levels = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(9))
    return add_doctype(f'<!DOCTYPE x [<!ENTITY e0 "ha">{levels}]>').replace("Pump", "&e9;")


def build_hierarchy(parents):
    return build_xmi(
        "".join(
            build_element("Class", name, f'<generalization general="{parent}"/>')
            for name, parent in parents.items()
        )
    )


INVALID_FILES = {
    "truncated": (SAMPLE[:600], "not well-formed XML"),
    "other XML": ("<html><body/></html>", "no UML or Ecore model"),
    "empty XMI": ("<XMI/>", "no UML or Ecore model"),
    "empty file": ("", "this file is empty"),
    "entities": (build_entity_bomb(), "declares XML entities"),
    "undeclared entity": (
        add_doctype('<!DOCTYPE x SYSTEM "uml.dtd">').replace('name="Pump"', 'name="&e;"'),
        "Entity 'e' not defined",
    ),
    "nesting": (build_xmi("<a>" * 50_000 + "</a>" * 50_000), "nested more than 256 deep"),
    "wrong encoding": (SAMPLE.encode("latin-1"), "not well-formed XML"),
    "truncated archive": (build_archive({"a.xmi": SAMPLE})[:200], "archive can't be read"),
    "other archive": (build_archive({"a.txt": "text"}), "holds no UML model"),
    "path traversal": (build_archive({"../a.xmi": SAMPLE}), "is outside the archive"),
    "bzip2": (build_archive({"a.xmi": SAMPLE}, zipfile.ZIP_BZIP2), "not stored or deflated"),
    "inheritance cycle": (build_hierarchy({"A": "B", "B": "A"}), "inherits from itself"),
    "deep type": (
        build_xmi(
            build_element("Class", "A", build_attribute("x", "Set(" * 900 + "Integer" + ")" * 900))
        ),
        "this type is nested too deeply",
    ),
    "long ancestry": (
        build_hierarchy({f"C{index}": f"C{index + 1}" for index in range(2000)}),
        "200 ancestors",
    ),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, case):
    content, cause = INVALID_FILES[case]
    model, diagnostics = read_sample(tmp_path, content)
    assert model is None
    (error,) = diagnostics.errors
    assert cause in error.message
    assert error.location.file.endswith("plant.xmi")


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_XML_BYTES", "the limit is"), ("MAX_XML_WEIGHT", "too many XML elements")],
)
def test_size_limits_apply_to_plain_and_decompressed_content(
    tmp_path, monkeypatch, is_archived, limit, cause
):
    monkeypatch.setattr(parsing, limit, 100_000)
    content = build_xmi("<a/>" * 40_000)
    model, diagnostics = read_sample(
        tmp_path, build_archive({"a.xmi": content}) if is_archived else content
    )
    assert model is None
    assert cause in diagnostics.errors[0].message


def test_archive_member_with_understated_size_is_rejected(tmp_path):
    data = bytearray(build_archive({"a.xmi": build_xmi(" " * 5_000_000)}))
    directory = data.rindex(b"PK\x01\x02")
    data[directory + 24 : directory + 28] = (1000).to_bytes(4, "little")
    _, diagnostics = read_sample(tmp_path, bytes(data))
    assert "archive can't be read" in diagnostics.errors[0].message


def test_external_entity_is_not_read(tmp_path):
    (tmp_path / "secret.txt").write_text("swordfish")
    doctype = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "secret.txt").as_uri()}">]>'
    model, diagnostics = read_sample(tmp_path, add_doctype(doctype).replace("a &gt; 0", "&e;"))
    assert model is None
    assert "swordfish" not in "".join(map(str, diagnostics))


def test_remote_references_are_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        attribute = (
            f'<ownedAttribute name="far"><type href="{url}/types.uml#Far"/></ownedAttribute>'
        )
        uml = add_doctype(
            f'<!DOCTYPE x SYSTEM "{url}/uml.dtd">',
            build_xmi(build_element("Class", "A", attribute)),
        )
        assert str(read_valid_sample(tmp_path, uml).classes[0].attributes[0].type) == "Far"
        ecore = f"""<ecore:EPackage xmlns:ecore="http://www.eclipse.org/emf/2002/Ecore" name="p"
          xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="x {url}/x">
          <eClassifiers xsi:type="ecore:EClass" name="A">
            <eStructuralFeatures xsi:type="ecore:EReference" name="far"
              eType="ecore:EClass {url}/far.ecore#//Far"/></eClassifiers></ecore:EPackage>"""
        assert summarize_model(read_valid_sample(tmp_path, ecore, name="p.ecore"))["classes"] == [
            "A"
        ]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_referenced_named_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.uml")
    attribute = '<ownedAttribute name="x"><type href="pipe.uml#Thing"/></ownedAttribute>'
    model = read_valid_sample(tmp_path, build_xmi(build_element("Class", "A", attribute)))
    assert model.files == [str(tmp_path / "plant.xmi")]


def test_exponential_submachine_expansion_is_rejected(tmp_path):
    def build_machine(index):
        states = "".join(
            build_state(f"s{index}_{state_index}", xml_attributes=f'submachine="M{index + 1}"')
            for state_index in range(8)
        )
        return build_element("StateMachine", f"M{index}", build_region(f"s{index}_0", states))

    _, diagnostics = read_sample(tmp_path, build_xmi("".join(map(build_machine, range(15)))))
    assert "submachines give `M0` over" in diagnostics.errors[0].message


def test_missing_file_or_directory_is_an_error(tmp_path):
    for path in (tmp_path / "absent.xmi", tmp_path):
        diagnostics = Diagnostics()
        assert read_model(path, diagnostics) is None
        assert diagnostics.errors


@pytest.mark.parametrize(
    "encode_file",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "windows-1252").encode("cp1252"),
        lambda text: build_archive({"models/my plant.mdxml": text}),
    ],
)
def test_encoding_line_endings_and_archiving_do_not_change_model(tmp_path, encode_file):
    marks = '\ufeff["Pump::démarrer".Event]\r\nprobability = 0.5\r\n'
    model = read_valid_sample(tmp_path, encode_file(SAMPLE), marks, name="ma pompe é.use")
    (operation,) = model.classes[0].operations
    assert operation.marks["Event"].values["probability"].text == "0.5"
    assert model.machines[0].transitions[1].effect.text == "self.a := a - 1"


def test_damaged_exports_never_raise(corpus, tmp_path):
    rng = random.Random(1)
    files = [
        "miwg/tc7-uml25.xmi",
        "miwg/tc2-uml25.xmi",
        "miwg/tc13-uml241.xmi",
        "modelio/oven.xmi",
        "ecore/company/Company.ecore",
        "argouml/odoo.xmi",
        "staruml/machine.xmi",
    ]
    handled_count = 0
    for file in files * 12:
        parts = (corpus / "xmi" / file).read_text(encoding="utf-8").replace("'", '"').split('"')
        for _ in range(6):
            value_indices = range(5, len(parts), 2)
            parts[rng.choice(value_indices)] = rng.choice(["", parts[rng.choice(value_indices)]])
        model, diagnostics = read_sample(tmp_path, '"'.join(parts))
        handled_count += model is not None or bool(diagnostics.errors)
    assert handled_count == len(files) * 12


def test_use_model_does_not_import_xml_libraries(models):
    code = (
        "import sys, pathlib, umlrl.writers;"
        "from umlrl.frontend.readers.loader import read_model;"
        "from umlrl.ir.diagnostics import Diagnostics;"
        "read_model(pathlib.Path(sys.argv[1]), Diagnostics());"
        "print(sorted({'lxml', 'pyecore'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", code, models / "festo" / "festo.use"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_long_unterminated_string_is_rejected(tmp_path):
    _, diagnostics = read_sample(
        tmp_path, build_pump(build_transition("Off", "On", "go", "'" + "\\'" * 10**5))
    )
    assert "never closed" in diagnostics.errors[0].message
