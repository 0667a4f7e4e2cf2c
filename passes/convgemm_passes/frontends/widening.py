"""Computes in f32 what IREE would compute in 16 bits, where a long sum stalls or overflows."""

from functools import partial

from iree.compiler import ir

from . import Repair, tensors
from .torch_values import from_builtin, is_tensor, to_builtin, torch_type, type_of


def widen(op: ir.Operation, has_dtype: bool = False) -> list[ir.Value] | None:
    """The same op between conversions. With `has_dtype`, its last operand may name a type."""
    if not (_is_narrow(op.operands[0]) and _is_narrow(op.results[0])):
        return None
    operands = [_as(x, "f32") if _is_narrow(x) else x for x in op.operands]
    if has_dtype:
        if type_of(op.operands[0]).dtype != type_of(op.result).dtype:
            return None
        operands[-1] = ir.Operation.create(
            "torch.constant.none", [ir.Type.parse("!torch.none")]
        ).result
    types = [torch_type(type_of(x).shape, "f32") if _is_narrow(x) else x.type for x in op.results]
    wide = ir.Operation.create(
        op.name, types, operands, {x: op.attributes[x] for x in op.attributes}
    )
    pairs = zip(op.results, wide.results, strict=True)
    return [_as(new, type_of(old).dtype) if _is_narrow(old) else new for old, new in pairs]


def _is_narrow(value: ir.Value) -> bool:
    return is_tensor(value) and type_of(value).dtype in ("f16", "bf16")


def _as(value: ir.Value, dtype: str) -> ir.Value:
    return from_builtin(tensors.converted(to_builtin(value), ir.Type.parse(dtype)), value, dtype)


_ATEN_WITH_DTYPE = (
    *("sum", "sum.dim_IntList", "mean", "mean.dim", "prod", "prod.dim_int", "cumsum", "cumprod"),
    *("linalg_vector_norm", "linalg_norm", "log_softmax.int"),
)
_ATEN = (
    *("norm.Scalar", "norm.ScalarOpt_dim", "frobenius_norm.dim", "renorm", "cosine_similarity"),
    *("layer_norm", "native_layer_norm", "rms_norm", "_log_softmax", "logsumexp", "logcumsumexp"),
    *("mse_loss", "l1_loss", "_weight_norm_interface"),
)
_ONNX = (
    *(
        f"Reduce{x}"
        for x in ("Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    ),
    *("GlobalAveragePool", "GlobalLpPool", "LpPool", "LRN", "LogSoftmax", "CumSum"),
    *(f"{x}Normalization" for x in ("Lp", "MeanVariance", "RMS")),
)

REPAIRS: dict[str, Repair] = {
    **{f"torch.aten.{name}": partial(widen, has_dtype=True) for name in _ATEN_WITH_DTYPE},
    **{f"torch.aten.{name}": widen for name in _ATEN},
    **{f"onnx.{name}": widen for name in _ONNX},
}
