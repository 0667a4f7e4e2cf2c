"""Which tensors IREE computes ahead of the first call."""

from iree.compiler import ir

from . import edit


class Constants:
    def __init__(self, module: ir.Operation) -> None:
        self._immutable = {
            ir.StringAttr(op.attributes["sym_name"]).value
            for op in edit.operations(module, "util.global")
            if op.name == "util.global" and "is_mutable" not in op.attributes
        }

    def __contains__(self, value: ir.Value) -> bool:
        waiting, seen = [value], {value}
        while waiting:
            op = edit.producer(waiting.pop())
            if op is None or len(seen) > _SEARCH_LIMIT:
                return False
            if op.name == "util.global.load":
                if ir.FlatSymbolRefAttr(op.attributes["global"]).value not in self._immutable:
                    return False
            elif not op.name.startswith(("arith.", "math.", "tensor.", "linalg.", "iree_linalg_ext.", "flow.tensor.constant")):
                return False
            fresh = set(edit.inputs(op)) - seen
            seen |= fresh
            waiting += fresh
        return True


_SEARCH_LIMIT = 64
