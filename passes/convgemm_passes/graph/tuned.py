"""Looks convolutions up in the database that `--convgemm-tuning-db` names."""

from pathlib import Path

from iree.compiler import ir

from .. import database, records
from ..diagnostics import CompileError, remark
from ..model import families
from ..model.contraction import Contraction
from ..model.schedule import Plan, Schedule, ScheduleError, require
from ..model.target import Target
from ..options import Options
from .conv_op import ConvOp


class Tuned:
    def __init__(self, module: ir.Operation, options: Options) -> None:
        self._path = options.tuning_db
        try:
            self._document = database.read(Path(self._path)) if self._path else None
        except database.DatabaseError as error:
            raise CompileError(module.location, str(error)) from None

    def schedule(self, op: ir.Operation, problem: Contraction, target: Target) -> Schedule | None:
        if self._document is None:
            return None
        record = database.find(self._document, records.key(ConvOp.read(op).problem, target))
        if not record.get("choice"):
            return None
        try:
            return legal_schedule(record["choice"]["schedule"], problem, target)
        except ScheduleError as error:
            reason = f"its schedule in {self._path} cannot run, so tune it again: {error}"
            remark(op, "not tuned", reason)
            return None


def legal_schedule(stored: object, problem: Contraction, target: Target) -> Schedule:
    """Raises `ScheduleError` unless a stored schedule is fully decided, and can run."""
    try:
        schedule = records.read_schedule(stored)
        decided = schedule.family not in families.TILED or (schedule.copies and schedule.padding)
        require(decided, "it has no copies or no padding", "give both")
        families.check(Plan(problem, schedule, target))
    except (ValueError, LookupError, ArithmeticError) as error:
        raise ScheduleError(f"it is malformed: {error}") from None
    return schedule
