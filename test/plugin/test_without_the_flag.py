"""Installing convgemm changes nothing for those who do not ask for it."""

import pytest

LAVAPIPE = ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=llvmpipe"]
UNKNOWN = "3.99.0rc20990101"
REFUSAL = f"convgemm supports IREE 3.14.0, but iree-base-compiler is {UNKNOWN}"

IN_SESSION = """
    import sys
    from iree.compiler.api import Output, Session, Source

    session = Session()
    session.set_flags(*sys.argv[1:])
    invocation, output = session.invocation(), Output.open_file("model.vmfb")
    invocation.parse_source(Source.open_file(session, "conv.mlir"))
    assert invocation.execute()
    invocation.output_vm_bytecode(output)
    output.keep()
    output.close()
"""

COMPILE_FILE = """
    import sys, iree.compiler
    iree.compiler.compile_file("conv.mlir", output_file="model.vmfb", extra_args=sys.argv[1:])
"""


@pytest.mark.parametrize("version", [None, UNKNOWN], ids=["supported", "unknown"])
@pytest.mark.parametrize("route", ["command", "compile_file", "session"])
def test_output_is_that_of_the_native_compiler(shell, version, route):
    shell.native("iree-compile", "conv.mlir", *LAVAPIPE, "-o", "native.vmfb")
    if version:
        shell.use_iree_version(version)
    if route == "command":
        result = shell.run("iree-compile", "conv.mlir", *LAVAPIPE, "-o", "model.vmfb")
    else:
        result = shell.python(IN_SESSION if route == "session" else COMPILE_FILE, *LAVAPIPE)
    assert result.stderr == ""
    assert (shell.folder / "model.vmfb").read_bytes() == (shell.folder / "native.vmfb").read_bytes()


def test_python_starts_with_only_the_import_hook(shell):
    code = """
        import sys
        heavy = ("convgemm", "iree", "numpy")
        print(*sorted(name for name in sys.modules if name.startswith(heavy)))
    """
    assert shell.python(code, "--iree-plugin=convgemm").stdout == "convgemm convgemm._import_hook\n"


def test_importing_the_compiler_imports_no_pass(shell):
    code = "import sys, iree.compiler; print('convgemm_passes.pipeline' in sys.modules)"
    assert shell.python(code).stdout == "False\n"


@pytest.mark.parametrize(
    ("tool", "flag"), [("iree-compile", "--iree-plugin=convgemm"), ("iree-opt", "--convgemm-raise")]
)
def test_unknown_version_stops_the_tools_with_one_line(shell, tool, flag):
    shell.use_iree_version(UNKNOWN)
    assert shell.run(tool, flag, "conv.mlir", status=1).stderr == f"{tool}: error: {REFUSAL}\n"


@pytest.mark.parametrize("code", [COMPILE_FILE, IN_SESSION], ids=["compile_file", "session"])
def test_unknown_version_raises_in_the_python_api(shell, code):
    shell.use_iree_version(UNKNOWN)
    result = shell.python(code, "--iree-plugin=convgemm", *LAVAPIPE, status=1)
    assert result.stderr.endswith(f"UnsupportedIreeError: {REFUSAL}\n")


def test_unknown_version_ignores_our_name_in_a_path(shell):
    shell.use_iree_version(UNKNOWN)
    (shell.folder / "add.mlir").rename(shell.folder / "convgemm-add.mlir")
    assert "arith.addf" in shell.run("iree-opt", "convgemm-add.mlir").stdout
