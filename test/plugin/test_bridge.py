"""What the shim does with the passes and flags that Python declares, shown on stand-ins."""

import textwrap

import pytest

COMPILE = ["iree-compile", "--iree-plugin=convgemm", "--iree-hal-target-device=cuda", "add.mlir"]
OPT = ["iree-opt", "--convgemm-example", "add.mlir"]

PRELUDE = """
import sys
from convgemm_passes import options

options.FLAGS["convgemm-text"] = ("default", "A flag with a value")

from convgemm.__main__ import main
from convgemm_passes import pipeline
from convgemm_passes.diagnostics import CompileError
from convgemm_passes.runner import Pass

def damage(module):
    *_, function = module.regions[0].blocks[0]
    location = function.location
    function.erase()
    return location
"""


def run_with(shell, code, arguments, status=0):
    """Runs a tool whose only pass is the function `example`, unless `code` sets PASSES."""
    default = "pipeline.PASSES = (Pass('convgemm-example', lambda *a: example(*a), 'A stand-in'),)"
    program = "\n".join([PRELUDE, default, textwrap.dedent(code), "sys.exit(main(sys.argv[1:]))"])
    return shell.python(program, *arguments, status=status)


def test_hooks_sit_on_either_side_of_input_conversion(shell):
    code = """
        def show(module, options):
            print("util.func" in str(module), flush=True)

        pipeline.PASSES = (Pass("late", show, ""), Pass("early", show, "", "input"))
    """
    assert run_with(shell, code, [*COMPILE, "-o", "model.vmfb"]).stdout == "False\nTrue\n"


@pytest.mark.parametrize("tool", [COMPILE, OPT], ids=["compile", "opt"])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "false default"),
        (["--convgemm-strict", "--convgemm-text=a=b c"], "true a=b c"),
        (["--convgemm-strict=true", "--convgemm-text="], "true "),
        (["--convgemm-strict=false"], "false default"),
    ],
)
def test_flags_reach_the_pass(shell, tool, flags, expected):
    code = """
        options.Options.from_flags = dict

        def example(module, flags):
            print(flags["convgemm-strict"], flags["convgemm-text"])
    """
    assert run_with(shell, code, [*tool, *flags, "-o", "out"]).stdout == f"{expected}\n"


def test_invalid_flag_value_is_a_diagnostic(shell):
    code = "options.Options.from_flags = lambda flags: int(flags['convgemm-text'])"
    errors = run_with(shell, code, COMPILE, status=1).stderr
    assert "error: invalid convgemm flag: invalid literal for int()" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("tool", [COMPILE, OPT], ids=["compile", "opt"])
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("CompileError(location, 'too wide')", "add.mlir:1:1: error: too wide"),
        ("KeyError('bug')", "add.mlir:0:0: error: convgemm-example failed"),
        ("SystemExit(0)", "add.mlir:0:0: error: convgemm-example failed"),
    ],
)
def test_failing_pass_reports_and_leaves_the_module_whole(shell, tool, failure, message):
    code = f"""
        def example(module, options):
            location = damage(module)
            raise {failure}
    """
    arguments = [*tool, "--mlir-print-ir-after-failure", "-o", "out"]
    diagnostic, module = run_with(shell, code, arguments, status=1).stderr.split("IR Dump After")
    assert message in diagnostic
    assert "arith.addf" in module
    assert not (shell.folder / "out").exists()
