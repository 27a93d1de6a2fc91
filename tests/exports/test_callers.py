"""Programs that call an export by its constants, as the manual shows them."""

import importlib.metadata
import subprocess

import pytest
from exports import matiec
from exports.runners import GCC, load_python

from umlrl.exports.controllers.writer import write_controller

VERSION = importlib.metadata.version("umlrl")


@pytest.fixture
def festo(case):
    return case("festo")


def test_python_returns_a_named_tuple_and_identifies_its_model(festo, tmp_path):
    export = load_python(
        write_controller(festo.build_matrix(), "python").text, festo.metadata, tmp_path
    )
    state = {"dm1.Status": "broken", "dm2.Status": "idle", "line.mode": "Light1", "line.p": 6}
    decision = export.decide(state | {"line.np": 3})
    assert (decision.action, decision.status) == ("dm2.start()", "reconfiguring")
    assert export.decide(state) == (None, "stopped")
    assert (festo.plant.model_hash, VERSION) == (export.MODEL_HASH, export.UMLRL_VERSION)


def test_c_can_be_included_and_called_by_its_constants(festo, tmp_path):
    (tmp_path / "festo.c").write_text(write_controller(festo.build_matrix(), "c").text)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #define FESTO_HEADER
        #include "festo.c"
        int main(void) {
            struct festo_state s = {FESTO_IS_STATUS_BROKEN, FESTO_IS_STATUS_IDLE,
                                    .in_line_mode = FESTO_IS_MODE_LIGHT1, 3, 6};
            struct festo_decision decision = festo_decide(&s);
            printf("%s %s", FESTO_MODEL_HASH, FESTO_UMLRL_VERSION);
            return festo_action(&s) != FESTO_DO_DM2_START || festo_action(0) != FESTO_UNKNOWN
                || decision.action != FESTO_DO_DM2_START
                || decision.status != FESTO_STATUS_RECONFIGURING
                || festo_decide(0).status != FESTO_STATUS_STOPPED;
        }
    """)
    subprocess.run([*GCC, "main.c", "festo.c", "-omain"], cwd=tmp_path, check=True)
    output = subprocess.check_output([tmp_path / "main"], text=True)
    assert output == f"{festo.plant.model_hash} {VERSION}"


def test_plc_program_uses_structured_text_constants(festo, tmp_path):
    caller_text = f"""
        PROGRAM caller
        VAR
            piece_count AT %ID0 : DINT;
            start_drill AT %QX0.0 : BOOL;
            alarm AT %QX0.1 : BOOL;
            is_current AT %QX0.2 : BOOL;
        END_VAR
        VAR
            next, status : DINT;
        END_VAR
        VAR CONSTANT
            codes : festo_constants;
        END_VAR
        next := festo_decide(
            in_dm1_status := codes.IS_STATUS_BROKEN, in_dm2_status := codes.IS_STATUS_IDLE,
            in_line_mode := codes.IS_MODE_LIGHT1, in_line_np := piece_count, in_line_p := 6,
            status => status);
        start_drill := next = codes.DO_DM2_START AND status = codes.STATUS_RECONFIGURING;
        alarm := next = codes.UNKNOWN AND status = codes.STATUS_STOPPED;
        is_current := codes.MODEL_HASH = '{festo.plant.model_hash}'
            AND codes.UMLRL_VERSION = '{VERSION}';
        END_PROGRAM
    """
    program = matiec.Program(
        write_controller(festo.build_matrix(), "st").text, caller_text, tmp_path
    )
    piece_count, *outputs = program.variables.values()
    for piece_count.value, expected in ((3, [1, 0, 1]), (13, [0, 1, 1])):
        program.run_cycle()
        assert [output.value for output in outputs] == expected
