"""Each assumption that convgemm._host makes about IREE's private parts."""

import ctypes
import importlib.metadata
import inspect
import os
import subprocess

import iree.compiler
import pytest

from convgemm import _elf, _host


def test_installed_release_is_known():
    assert _host.release().name == importlib.metadata.version("iree-base-compiler")


def test_symbol_search_agrees_with_nm():
    listing = subprocess.check_output(["nm", "--no-sort", _host.library_path()], text=True)
    rows = (line.split() for line in listing.splitlines())
    offsets = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}
    names = _host.HIDDEN_FUNCTIONS + _host.EXPORTED_FUNCTIONS
    base = _host.find().functions[-1] - offsets[names[-1]]
    assert _host.find().functions == tuple(base + offsets[name] for name in names)


def test_missing_symbol_is_named():
    with pytest.raises(LookupError, match="the symbol noSuchFunction is missing"):
        _elf.symbol_offsets(_host.library_path(), ["noSuchFunction"])


def test_stripped_library_is_refused(tmp_path, monkeypatch):
    stripped = tmp_path / "stripped.so"
    subprocess.check_call(["strip", "-o", stripped, iree.compiler._mlir_libs._mlir.__file__])
    monkeypatch.setattr(_host, "library_path", lambda: stripped)
    with pytest.raises(_host.UnsupportedIreeError, match="has no symbol table"):
        _host.find()


def test_compiler_accepts_the_abi_hash(shell):
    flags = ["--iree-plugin=convgemm", "--iree-print-plugin-info"]
    assert "Initializing plugin 'convgemm'" in shell.run("iree-opt", *flags, "add.mlir").stderr


@pytest.mark.parametrize("tool", _host.TOOL_MAINS)
def test_library_exports_the_tools_main(tool):
    assert hasattr(ctypes.CDLL(str(_host.library_path())), _host.TOOL_MAINS[tool])


@pytest.mark.parametrize("tool", _host.TOOL_MAINS)
def test_console_script_calls_the_function_that_we_replace(shell, tool):
    code = """
        import importlib.metadata, sys, iree.compiler
        from convgemm import _host

        _host.replace_script_main(sys.argv[1], lambda: 7)
        (script,) = importlib.metadata.entry_points(group="console_scripts", name=sys.argv[1])
        print(script.load()())
    """
    assert shell.python(code, tool).stdout == "7\n"


@pytest.mark.parametrize("function", [iree.compiler.compile_str, iree.compiler.compile_file])
def test_compile_functions_call_the_function_that_we_replace(function):
    assert "build_compile_command_line(" in inspect.getsource(function)


def test_child_processes_do_not_inherit_the_plugin(shell):
    code = "import os, iree.compiler; print('IREE_LOAD_PLUGINS' in os.environ)"
    assert shell.python(code).stdout == "False\n"


def test_other_plugins_stay_in_the_list(monkeypatch):
    monkeypatch.setenv("IREE_LOAD_PLUGINS", "theirs.so")
    with _host.loading_plugin("ours.so"):
        assert os.environ["IREE_LOAD_PLUGINS"] == "theirs.so,ours.so"
    assert os.environ["IREE_LOAD_PLUGINS"] == "theirs.so"


def test_borrowing_leaves_a_python_context_collectable(shell):
    code = """
        import gc
        from iree.compiler import ir, passmanager
        from convgemm import _bridge

        _bridge.register_passes()
        with ir.Context():
            module = ir.Module.parse(open("add.mlir").read())
            pipeline = passmanager.PassManager.parse("builtin.module(convgemm-describe-targets)")
            pipeline.run(module.operation)
        del module, pipeline
        gc.collect()
        print(ir.Context._get_live_count())
    """
    assert shell.python(code).stdout == "0\n"
