"""What the passes decide for a model: its convolutions as `convgemm-emit-kernels` meets them."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from convgemm_passes.graph import edit
from convgemm_passes.graph.conv_op import ConvOp, attribute
from convgemm_passes.graph.scheduling import each_convolution, read_plan
from convgemm_passes.model.implicit_gemm import Gemm, Problem
from convgemm_passes.model.schedule import Plan
from convgemm_passes.model.target import Target
from convgemm_passes.options import Options

from . import compiling
from .compiling import Note
from .sources import Model
from .tuning import compiler
from .tuning.tasks import Task


@dataclass(frozen=True)
class Convolution:
    function: str
    location: str
    problem: Problem
    gemm: Gemm
    plan: Plan
    tuned: bool

    @property
    def name(self) -> str:
        """As the tuner lists it."""
        return Task(self.problem, self.gemm, self.plan.target, (), "", ()).name


@dataclass(frozen=True)
class Survey:
    convolutions: list[Convolution]
    notes: list[Note]
    arguments: dict[str, list[str]]  # Their types, for each public function.


def survey(model: Model, flags: Sequence[str]) -> Survey:
    text, notes = compiling.ir_before("convgemm-emit-kernels", model, flags)
    session, _ = compiler.open_session(flags)
    convolutions: list[Convolution] = []

    def add(op: ir.Operation, target: Target) -> None:
        plan = read_plan(op, target, "padding")
        if plan.problem.b is None:  # A pooling or a normalisation.
            return
        convolutions.append(
            Convolution(
                _function_of(op),
                _place(op.location).replace(compiling.INPUT, model.name),
                ConvOp.read(op).problem,
                attribute(op, "gemm", Gemm),
                plan,
                "tuned" in op.attributes,
            )
        )

    with session.context as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(text).operation
        each_convolution(module, Options.from_flags(compiler.flags_of(session)), add)
        return Survey(convolutions, notes, _arguments(module))


def _function_of(op: ir.Operation) -> str:
    while op.parent and "sym_name" not in op.attributes:
        op = op.parent
    return _name(op) if op.parent else ""


def _name(function: ir.Operation) -> str:
    """PyTorch's `main` only calls `main$async`."""
    name: bytes = ir.StringAttr(function.attributes["sym_name"]).value_bytes
    return name.decode(errors="replace").removesuffix("$async")


def _place(location: ir.Location) -> str:
    """The innermost line of source, or the name that a front end gave."""
    if isinstance(location, ir.FileLineColLoc):
        return f"{location.filename}:{location.start_line}:{location.start_col}"
    if isinstance(location, ir.CallSiteLoc):
        return _place(location.callee)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(_place, location.locations)), "")
    if isinstance(location, ir.NameLoc):
        return _place(location.child_loc) or str(location.name_str)
    return ""


def _arguments(module: ir.Operation) -> dict[str, list[str]]:
    def kind(argument: ir.Value) -> str:
        imports = [x for x in edit.users(argument) if x.name == "hal.tensor.import"]
        return str(imports[0].attributes["target_encoding"] if imports else argument.type)

    found: dict[str, list[str]] = {}
    for function in edit.operations(module, "util.func"):
        visibility = (
            ir.SymbolTable.get_visibility(function)
            if "sym_visibility" in function.attributes
            else None
        )
        if visibility is None or visibility.value == "public":
            arguments = function.regions[0].blocks[0].arguments
            types = [kind(x) for x in arguments if str(x.type) != "!hal.fence"]
            found.setdefault(_name(function), types)
    return found
