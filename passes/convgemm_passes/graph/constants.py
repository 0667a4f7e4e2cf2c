"""Tensors that are known ahead of the first call."""

import itertools
import re
from collections.abc import Iterable

import numpy as np
from iree.compiler import ir

from . import edit, shapes

_SEARCH_LIMIT = 256
_PURE = (*edit.PURE, "flow.tensor.constant")


class Constants:
    def __init__(self, module: ir.Operation) -> None:
        self._module = module
        self._immutable = {
            ir.StringAttr(op.attributes["sym_name"]).value: op
            for op in edit.operations(module, "util.global")
            if op.name == "util.global" and "is_mutable" not in op.attributes
        }
        self._numbers = itertools.count()

    def __contains__(self, value: ir.Value) -> bool:
        return self._is_known(value, {})

    def among(self, ops: Iterable[ir.Operation]) -> set[ir.Operation]:
        """Those on constants. In a program's order, each is searched only back to the last."""
        seen: dict[ir.Operation, bool] = {}
        return {op for op in ops if self._is_known(op.results[0], seen)}

    def contents(self, value: ir.Value) -> bytes | None:
        """The bytes of a tensor that the module itself holds."""
        op, attribute = edit.producer(value, "arith.constant", "util.global.load"), None
        if op and op.name == "arith.constant":
            attribute = op.attributes["value"]
        elif op and (source := self._global(op)) and "initial_value" in source.attributes:
            attribute = source.attributes["initial_value"]
        if isinstance(attribute, ir.DenseElementsAttr):
            readable = edit.element_type(value) != "bf16"  # The bindings have no buffer for it.
            return np.ascontiguousarray(attribute).tobytes() if readable else None
        if str(attribute).startswith("dense_resource<"):
            # A resource shows only when it is printed: its alignment in four bytes, then its data.
            holder = ir.Operation.create(
                "arith.constant", [value.type], [], {"value": attribute}, ip=False
            )
            blob = re.search(r': "0x[0-9A-F]{8}([0-9A-F]*)"\s*}\s*}\s*#-}', holder.get_asm())
            return bytes.fromhex(blob[1]) if blob else None
        return None

    def run_at_load(self, op: ir.Operation) -> None:
        """Moves an operation on constants into an initialiser, and hides them from IREE.

        IREE would otherwise try to run its kernel on the CPU at compile time.
        """
        recipe = self._recipe(op.results[0])
        if recipe is None:
            return
        function = op
        while function.parent != self._module:
            function = function.parent
        loaded = [self._global(x) for x in recipe if x.name == "util.global.load"]
        if (
            None not in edit.shape(op.result)
            and all(x and x.is_before_in_block(function) for x in loaded)
            and not any(
                edit.operations(x, "util.call")
                for x in edit.operations(self._module, "util.initializer")
            )
        ):
            op = self._initialise(function, op, recipe)
        op.operands[0] = shapes.opaque(op, op.operands[0])

    def _initialise(
        self, function: ir.Operation, op: ir.Operation, recipe: list[ir.Operation]
    ) -> ir.Operation:
        symbols, tensor = ir.SymbolTable(self._module), op.result.type
        name = next(x for i in self._numbers if (x := f"convgemm_constant_{i}") not in symbols)
        holder = ir.Module.parse(
            f"util.global private @{name} : {tensor}\nutil.initializer {{ util.return }}"
        )
        self._immutable[name], initialiser = (x.operation for x in holder.body)
        for declaration in (self._immutable[name], initialiser):
            edit.relocate(declaration, op.location)
            declaration.move_before(function)
        end = initialiser.regions[0].blocks[0].operations[0].operation
        copies: dict[ir.Value, ir.Value] = {}

        def rewire(inner: ir.Operation) -> ir.WalkResult:
            for i, value in enumerate(list(inner.operands)):
                inner.operands[i] = copies.get(value, value)
            return ir.WalkResult.ADVANCE

        for original in recipe:
            copy = original.clone(ip=ir.InsertionPoint(end)).operation
            copy.walk(rewire)
            copies |= dict(zip(original.results, copy.results, strict=True))
        reference = {"global": ir.FlatSymbolRefAttr.get(name)}
        ir.Operation.create(
            "util.global.store", [], [copy.result], reference, ip=ir.InsertionPoint(end)
        )
        load = ir.Operation.create(
            "util.global.load", [tensor], [], reference, ip=ir.InsertionPoint(op)
        )
        op.result.replace_all_uses_with(load.result)
        edit.erase_unused([op.result])
        return copy

    def _global(self, load: ir.Operation) -> ir.Operation | None:
        return self._immutable.get(ir.FlatSymbolRefAttr(load.attributes["global"]).value)

    def _recipe(self, value: ir.Value) -> list[ir.Operation] | None:
        """The operations that compute a value from constants, each after those that it needs."""
        seen: dict[ir.Operation, bool] = {}
        return list(seen) if self._is_known(value, seen) else None

    def _is_known(self, value: ir.Value, seen: dict[ir.Operation, bool], depth: int = 0) -> bool:
        op = edit.producer(value)
        if op is None or depth > _SEARCH_LIMIT:
            return False
        if op not in seen:
            pure = self._global(op) if op.name == "util.global.load" else op.name.startswith(_PURE)
            seen[op] = bool(pure) and all(
                self._is_known(x, seen, depth + 1) for x in edit.inputs(op)
            )
        return seen[op]
