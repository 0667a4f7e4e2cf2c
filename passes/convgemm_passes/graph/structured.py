"""One view of linalg's named and generic operations: operands, indexing maps and a body."""

from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import linalg

from .edit import is_tensor

# A coordinate as {loop: coefficient}, or None if it is anything other than such a sum.
type Terms = dict[int, int] | None


@dataclass(frozen=True)
class Structured:
    op: ir.Operation
    affine_maps: list[ir.AffineMap]
    maps: list[list[Terms]]  # for each operand, for each of its axes

    @classmethod
    def of(cls, op: ir.Operation | None) -> "Structured | None":
        """Gives None unless the operation is linalg's and works on tensors."""
        if op is None or not op.name.startswith("linalg.") or not op.regions or not op.results:
            return None
        attribute = linalg.get_indexing_maps(op)
        if attribute is None or not all(map(is_tensor, op.results)):
            return None
        maps = [ir.AffineMapAttr(x).value for x in ir.ArrayAttr(attribute)]
        return cls(op, maps, [[_terms(x) for x in m.results] for m in maps])

    @property
    def loops(self) -> int:
        return int(self.affine_maps[0].n_dims)

    @property
    def body(self) -> ir.Block:
        return self.op.regions[0].blocks[0]

    @property
    def yielded(self) -> ir.Value:
        return list(self.body)[-1].operands[0]

    def plain_loops(self, operand: int) -> list[int | None] | None:
        """The loop along each of an operand's axes, or None for an axis read at 0.

        Gives None if an axis is indexed in any other way, or a loop indexes two.
        """
        if any(t is None or list(t.values()) not in ([], [1]) for t in self.maps[operand]):
            return None
        loops = [next(iter(terms or ()), None) for terms in self.maps[operand]]
        used = [loop for loop in loops if loop is not None]
        return loops if len(set(used)) == len(used) else None


def _terms(expression: ir.AffineExpr) -> Terms:
    if isinstance(expression, ir.AffineDimExpr):
        return {expression.position: 1}
    if isinstance(expression, ir.AffineConstantExpr):
        return {} if expression.value == 0 else None
    if isinstance(expression, ir.AffineAddExpr):
        left, right = _terms(expression.lhs), _terms(expression.rhs)
        disjoint = left is not None and right is not None and left.keys().isdisjoint(right)
        return {**(left or {}), **(right or {})} if disjoint else None
    if isinstance(expression, ir.AffineMulExpr) and isinstance(
        expression.rhs, ir.AffineConstantExpr
    ):
        terms, factor = _terms(expression.lhs), expression.rhs.value
        return {loop: n * factor for loop, n in terms.items()} if terms and factor > 0 else None
    return None
