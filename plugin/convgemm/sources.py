"""Turns whatever a user has into a file that the compiler reads."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import Error, require_extra

_exporting = threading.Lock()  # PyTorch's tracing has global state.


@dataclass(frozen=True)
class Model:
    path: Path  # of MLIR text or bytecode
    name: str  # by which the user knows it


@contextmanager
def opened(source: Any, example_inputs: Sequence[Any] | None = None) -> Iterator[Model]:
    """A string is MLIR text if it has a brace and names no file."""
    if isinstance(source, str) and "{" in source and not os.path.exists(source):
        source = source.encode()
    is_path = isinstance(source, str | os.PathLike)
    if example_inputs is not None and (is_path or isinstance(source, bytes)):
        raise Error("example_inputs are only for a torch.nn.Module")
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "model.mlirbc")
        if isinstance(source, bytes):
            made.write_bytes(source)
            model = _checked(Model(made, "<input>"))
        elif not is_path:
            _export_torch(source, example_inputs, made)
            model = Model(made, type(source).__name__)
        elif Path(source).suffix.lower() == ".onnx":
            _import_onnx(_checked(Model(Path(source), os.fspath(source))), made)
            model = Model(made, os.fspath(source))
        else:
            model = _checked(Model(Path(source), os.fspath(source)))
        try:
            yield model
        except Error as error:
            error.args = (str(error).replace(str(made), model.name),)
            raise


def _checked(model: Model) -> Model:
    if not os.path.isfile(model.path):
        raise Error(f"{model.name!r} is not a file")
    if not os.access(model.path, os.R_OK):
        raise Error(f"cannot read {model.name}: permission denied")
    if not model.path.stat().st_size:
        raise Error(f"{model.name} is empty")
    return model


def _import_onnx(model: Model, result: Path) -> None:
    """As iree-import-onnx does, but to bytecode: it would spell the weights out as text."""
    require_extra("onnx", "onnx", "an ONNX model")
    from iree.compiler import ir
    from iree.compiler.extras import onnx_importer
    from iree.compiler.tools.import_onnx.__main__ import load_onnx_model, parse_arguments

    try:
        info = onnx_importer.ModelInfo(load_onnx_model(parse_arguments(["--", str(model.path)])))
        module = info.create_module(context=ir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    except Exception as error:  # Of protobuf, of ONNX's checker or of the importer.
        raise Error(f"cannot import {model.name} as ONNX: {_summary(error)}") from error
    with result.open("wb") as file:
        module.write_bytecode(file)


def _export_torch(source: Any, example_inputs: Sequence[Any] | None, result: Path) -> None:
    torch, name = sys.modules.get("torch"), type(source).__name__
    if not torch or not isinstance(source, torch.nn.Module | torch.export.ExportedProgram):
        raise Error(f"compile takes a path, MLIR text or a torch.nn.Module, not {name}")
    if isinstance(source, torch.nn.Module) and not (
        isinstance(example_inputs, tuple | list) and example_inputs
    ):
        raise Error(f"{name} needs example_inputs: a tuple with a tensor for each argument")
    require_extra("torch", "iree.turbine", "a PyTorch model")
    from iree.turbine import aot

    try:
        with _exporting:
            aot.export(source, args=tuple(example_inputs) if example_inputs else None).save_mlir(
                result
            )
    except Exception as error:  # The model's own code may raise anything.
        raise Error(f"cannot export {name}: {_summary(error)}") from error


def _summary(error: Exception) -> str:
    """Its first line. PyTorch puts what the model's own code raised further down."""
    found = re.search(r"got \w+\(['\"](.*)['\"]\)", str(error))
    return (found[1] if found else str(error).strip().partition("\n")[0]) or type(error).__name__
