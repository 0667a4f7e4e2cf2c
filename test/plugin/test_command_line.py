"""iree-compile and iree-opt, as a user types them."""

import pytest

from convgemm._tools import asks_for_plugin
from convgemm_passes.options import FLAGS
from convgemm_passes.pipeline import PASSES

PLUGIN = "--iree-plugin=convgemm"
HOPPER = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_90"]
LAVAPIPE = ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=llvmpipe"]
SHOW_IR = "--compile-to=preprocessing"
DESCRIBED = 'arch = "sm_90a"'  # Only the plugin writes this.


@pytest.mark.parametrize("source", ["add.mlir", "conv.mlir"])
def test_sm90_compiles_with_the_plugin_only(shell, source):
    arguments = [source, *HOPPER, "-o", "model.vmfb"]
    assert "missing GPU target" in shell.run("iree-compile", *arguments, status=1).stderr
    assert shell.run("iree-compile", PLUGIN, *arguments).stderr == ""
    assert b".target sm_90a" in (shell.folder / "model.vmfb").read_bytes()


def test_module_runs_on_the_stock_runtime(shell):
    shell.run("iree-compile", PLUGIN, "conv.mlir", *LAVAPIPE, "-o", "model.vmfb")
    inputs = ["--input=1x6x6x4xf32=1", "--input=3x3x4x8xf32=2"]
    result = shell.run("iree-run-module", "--module=model.vmfb", "--device=vulkan", *inputs)
    assert result.stdout.count("72") == 4 * 4 * 8


def test_standard_input(shell):
    source = (shell.folder / "add.mlir").read_text()
    result = shell.run("iree-compile", PLUGIN, "-", *HOPPER, SHOW_IR, stdin=source)
    assert DESCRIBED in result.stdout


def test_nested_flag_files(shell):
    (shell.folder / "inner").write_text(f'"{PLUGIN}"\n')
    (shell.folder / "outer").write_text("\n".join(["@inner", *HOPPER]))
    assert DESCRIBED in shell.run("iree-compile", "@outer", "add.mlir", SHOW_IR).stdout


def test_help_lists_every_flag_and_pass(shell):
    text = shell.run("iree-opt", PLUGIN, "--help").stdout
    for name in [*FLAGS, *(each.name for each in PASSES)]:
        assert f"--{name}" in text


def test_misspelt_flag_is_an_error(shell):
    result = shell.run("iree-compile", PLUGIN, "--convgemm-stric", "add.mlir", status=1)
    assert "Did you mean '--convgemm-strict'" in result.stderr


def test_ir_can_be_printed_after_a_pass(shell):
    flag = "--mlir-print-ir-after=convgemm-describe-targets"
    assert DESCRIBED in shell.run("iree-compile", PLUGIN, flag, "add.mlir", *HOPPER, SHOW_IR).stderr


@pytest.mark.parametrize(
    "selection",
    ["--convgemm-describe-targets", "--pass-pipeline=builtin.module(convgemm-describe-targets)"],
)
def test_iree_opt_runs_a_pass_that_sees_irees_flags(shell, selection):
    source = shell.run("iree-compile", "add.mlir", *HOPPER, SHOW_IR).stdout
    assert DESCRIBED not in shell.run("iree-opt", selection, stdin=source).stdout
    assert DESCRIBED in shell.run("iree-opt", selection, HOPPER[1], stdin=source).stdout


@pytest.mark.parametrize("flags", [[], ["--allow-unregistered-dialect"]])
def test_iree_opt_accepts_unregistered_ops(shell, flags):
    source = '"convgemm.example"() : () -> ()'
    assert (
        source in shell.run("iree-opt", "--convgemm-describe-targets", *flags, stdin=source).stdout
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--iree-plugin=convgemm", True),
        ("-iree-plugin convgemm", True),
        ("--convgemm-raise", True),
        ("--pass-pipeline=builtin.module(cse, convgemm-raise)", True),
        ("--iree-preprocessing-pass-pipeline=convgemm-raise", True),
        ("--iree-plugin=convgemm2", False),
        ("convgemm/model.mlir -o convgemm-out.vmfb", False),
        ("--iree-hal-dump-executable-files-to=convgemm-files", False),
        ("@missing-flag-file", False),
    ],
)
def test_which_commands_ask_for_the_plugin(command, expected):
    assert asks_for_plugin(command.split()) is expected
