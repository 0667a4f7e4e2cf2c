"""iree.compiler's Python API reaches the plugin without an `import convgemm`."""

import pytest

HOPPER = ["--iree-plugin=convgemm", "--iree-hal-target-device=cuda", "--iree-cuda-target=sm_90"]


@pytest.mark.parametrize(
    "call", ["compile_file('conv.mlir', ", "compile_str(open('conv.mlir').read(), "]
)
def test_compile_functions(shell, call):
    code = f"""
        import sys, iree.compiler
        print(b".target sm_90a" in iree.compiler.{call}extra_args=sys.argv[1:]))
    """
    assert shell.python(code, *HOPPER).stdout == "True\n"


@pytest.mark.parametrize(
    "first", ["sys", "convgemm", "iree.compiler.ir", "iree.runtime", "convgemm_passes.pipeline"]
)
def test_session_after_any_import(shell, first):
    code = f"""
        import {first}, sys
        from iree.compiler.api import Output, Session, Source

        session = Session()
        session.set_flags(*sys.argv[1:])
        invocation, output = session.invocation(), Output.open_membuffer()
        invocation.parse_source(Source.open_file(session, "conv.mlir"))
        assert invocation.execute()
        invocation.output_vm_bytecode(output)
        print(b".target sm_90a" in bytes(output.map_memory()))
    """
    result = shell.python(code, *HOPPER)
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_sessions_keep_their_own_flags_and_contexts(shell):
    code = """
        import gc, sys
        from iree.compiler.api import Output, Session, Source

        sessions = {arch: Session() for arch in ("sm_80", "sm_90", "sm_90a")}
        for arch, session in sessions.items():
            session.set_flags(*sys.argv[1:], f"--iree-cuda-target={arch}")
        sessions["sm_90a"].context  # Python owns this one's context, the compiler the others.
        for session in sessions.values():
            with session.invocation() as invocation, Output.open_membuffer() as output:
                invocation.parse_source(Source.open_file(session, "add.mlir"))
                assert invocation.execute()
                gc.collect()
                invocation.output_vm_bytecode(output)
                print(bytes(output.map_memory()).split(b".target ")[1].split()[0].decode())
    """
    assert shell.python(code, *HOPPER[:2]).stdout.split() == ["sm_80", "sm_90a", "sm_90a"]
