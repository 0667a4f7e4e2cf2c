"""The family that is no kernel of its own: Winograd's four contractions, each as it runs best."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import winograd
from ..contraction import Contraction, volume
from ..schedule import Plan, Schedule, require
from ..shared import Padding
from ..target import Target

WINOGRAD = "winograd"
_FEWEST_TERMS = 16 * winograd.TAPS**2  # With fewer, the transforms cost more than they save.


@dataclass(frozen=True)
class Winograd:
    """A schedule's tile is the square of outputs."""

    best_cycles: Callable[[Contraction, Target], float]

    def suits(self, problem: Contraction, target: Target) -> bool:
        return target.allows_winograd and volume(problem.k) >= _FEWEST_TERMS

    def candidates(self, problem: Contraction, target: Target) -> Iterator[Schedule]:
        for side in winograd.sides(problem) if self.suits(problem, target) else ():
            yield Schedule(WINOGRAD, (side, side), (), ())

    def cycles(self, plan: Plan) -> float:
        steps = winograd.steps(plan.problem, plan.schedule.tile[0])
        problems = (steps.products, *(x.problem for x in (*steps.factors, steps.outputs)))
        return sum(self.best_cycles(problem, plan.target) for problem in problems)

    def promote(self, plan: Plan) -> Schedule:
        return plan.schedule

    def pad(self, plan: Plan) -> tuple[Padding, ...]:
        return ()

    def check(self, plan: Plan) -> None:
        allowed = plan.target.allows_winograd
        require(allowed, "Winograd's method is less exact", "pass --convgemm-allow-winograd")
        require(
            plan.schedule in self.candidates(plan.problem, plan.target),
            "Winograd's method does not suit this layer or this tile",
            "use it on 3x3 layers of stride 1 and 16 channels or more, with a tile of [2, 2]",
        )
