"""The pass: offers each op to its front end's repair, and splices in what that builds."""

from iree.compiler import ir

from ..graph import edit
from ..options import Options
from . import (
    Repair,
    activations,
    adaptive_pooling,
    aten,
    average_pooling,
    group_norm,
    onnx,
    onnx_integer,
    resizing,
    sampling,
    stablehlo,
    tosa,
    widening,
)

REPAIRS: dict[str, Repair] = {
    **activations.REPAIRS,
    **adaptive_pooling.REPAIRS,
    **aten.REPAIRS,
    **average_pooling.REPAIRS,
    **group_norm.REPAIRS,
    **onnx.REPAIRS,
    **onnx_integer.REPAIRS,
    **resizing.REPAIRS,
    **sampling.REPAIRS,
    **stablehlo.REPAIRS,
    **tosa.REPAIRS,
    **widening.REPAIRS,
}


def repair_input(module: ir.Operation, options: Options) -> None:
    # A context that has only parsed the input has not loaded the dialects that repairs build.
    for dialect in ("arith", "linalg", "math", "tensor"):
        module.context.get_dialect_descriptor(dialect)
    # From last to first, so that a repair finds what makes its operands as it was exported.
    for op in [op for op in reversed(edit.operations(module, "")) if _name(op) in REPAIRS]:
        with ir.InsertionPoint(op), op.location:
            replacements = REPAIRS[_name(op)](op)
        if replacements is None:
            continue
        for result, replacement in zip(op.results, replacements, strict=True):
            if replacement is not None:
                result.replace_all_uses_with(replacement)
        op.erase()


def _name(op: ir.Operation) -> str:
    """An op that the torch dialect does not define carries its name as an attribute."""
    if op.name == "torch.operator":
        return str(ir.StringAttr(op.attributes["name"]).value)
    return str(op.name)
