"""One convolution as plain linalg, for stock IREE: the same tensors, layouts and epilogue."""

from dataclasses import replace

from convgemm_passes.graph.edit import tensor_type
from convgemm_passes.kernels.builder import join
from convgemm_passes.model.conv import Operand, Role
from convgemm_passes.model.types import accumulator, is_float, stored, widening

from ..tuning.reference import generic_body
from ..tuning.tasks import Task


def alone(task: Task) -> Task:
    """With tensors of its own, where convgemm reads a slice or writes into a concatenation."""
    problem = task.problem
    image, result, *extras = (
        replace(x, part=None) for x in (problem.image, problem.result, *problem.extras)
    )
    return replace(task, problem=replace(problem, image=image, result=result, extras=tuple(extras)))


def shapes(task: Task) -> list[list[int]]:
    """Of the function's arguments. Each is a reshape of the tuner's."""
    return [_Tensor(task, "", *each[1:]).shape for each in task.problem.inputs]


def module_text(task: Task) -> str:
    problem, total = task.problem, accumulator(task.problem.image.dtype)
    arguments = [_Tensor(task, f"%x{i}", *x[1:]) for i, x in enumerate(problem.inputs)]
    signature = join(f"{x.name}: {x.type}" for x in arguments)
    image, filter_, *extras = arguments
    sums = _Tensor(task, "%sums", Operand(total, problem.result.layout), "result")
    result = _Tensor(task, "%y", problem.result, "result")
    windows = range(len(problem.conv.windows))

    lines = [*_spread(task, image), *_flip(task, filter_), *_zeros("%start", sums.type, total)]
    kind = "f" if is_float(total) else "i"
    terms = [*(f"t{i}" for i in windows), *"c" * ("c" in image.letters)]
    body = f"""^bb0(%a: {stored(image.dtype)}, %b: {stored(filter_.dtype)}, %sum: {total}):
        %wa = {_widened("%a", image.dtype, total)}
        %wb = {_widened("%b", filter_.dtype, total)}
        %product = arith.mul{kind} %wa, %wb : {total}
        %next = arith.add{kind} %sum, %product : {total}
        linalg.yield %next : {total}"""
    lines.append(_generic([image, filter_], sums, "%start", terms, body))
    lines.append(f"%empty = tensor.empty() : {result.type}")
    lines.append(_generic([sums, *extras], result, "%empty", [], generic_body(problem.epilogue)))
    lines.append(f"return %y : {result.type}")
    return "\n".join([f"func.func @main({signature}) -> {result.type} {{", *lines, "}"])


class _Tensor:
    """It has an axis for each window, and for each other dimension that is longer than 1."""

    def __init__(self, task: Task, name: str, operand: Operand, role: Role) -> None:
        conv, letters = task.problem.conv, "".join(operand.layout)
        windows = [str(i) for i in range(len(conv.windows))]
        is_extra = role == "result" and name not in ("%sums", "%y")
        missing = [x for x in windows if x not in letters and not is_extra]
        sizes = {x: task.value(conv.extent(x, role)) for x in (*missing, *letters)}
        self.name, self.dtype = name, operand.dtype
        self.letters = [x for x, size in sizes.items() if size != 1 or x in windows]
        self.shape = [sizes[x] for x in self.letters]
        spelled = {
            str(i): {
                "image": f"o{i} * {x.stride} + t{i} * {x.dilation}",
                "filter": f"t{i}",
                "result": f"o{i}",
            }[role]
            for i, x in enumerate(conv.windows)
        }
        self.indices = [spelled.get(x, x) for x in self.letters]

    @property
    def type(self) -> str:
        return tensor_type(self.shape, stored(self.dtype))

    def become(self, name: str, shape: list[int]) -> tuple[str, str]:
        """Returns the name and the type that it had."""
        old = self.name, self.type
        self.name, self.shape = name, shape
        return old


def _spread(task: Task, image: _Tensor) -> list[str]:
    """Inserts zeros between the image's elements, pads it, and crops what no window reads."""
    lines, rank, element = [], len(image.shape), stored(image.dtype)
    steps, before, needed = [1] * rank, [0] * rank, list(image.shape)
    for i, window in enumerate(task.problem.conv.windows):
        axis, taps, outputs = (
            image.letters.index(str(i)),
            *map(task.value, (window.taps, window.outputs)),
        )
        steps[axis], before[axis] = window.spacing, task.value(window.pad)
        needed[axis] = (outputs - 1) * window.stride + (taps - 1) * window.dilation + 1
    sizes = image.shape
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, steps, strict=True)]
    low = [max(x, 0) for x in before]
    high = [max(n - x - span, 0) for n, x, span in zip(needed, before, spans, strict=True)]
    padded = list(map(sum, zip(low, spans, high, strict=True)))
    if spans != sizes:
        name, old = image.become("%spaced", padded)
        lines += _zeros("%gaps", image.type, element)
        lines.append(
            f"%spaced = tensor.insert_slice {name} into %gaps{low} {sizes} {steps} "
            f": {old} into {image.type}"
        )
    elif padded != sizes:
        name, old = image.become("%padded", padded)
        lines.append(f"%pad = arith.constant {_zero(element)}")
        lines.append(
            f"%padded = tensor.pad {name} low{low} high{high} {{ "
            f"^bb0({join(f'%i{i}: index' for i in range(rank))}): tensor.yield %pad : {element} "
            f"}} : {old} to {image.type}"
        )
    if image.shape != needed:
        name, old = image.become("%cropped", needed)
        lines.append(
            f"%cropped = tensor.extract_slice {name}{[max(-x, 0) for x in before]} {needed} "
            f"{[1] * rank} : {old} to {image.type}"
        )
    return lines


def _flip(task: Task, filter_: _Tensor) -> list[str]:
    """As the front ends write it."""
    flipped = [str(i) for i, x in enumerate(task.problem.conv.windows) if x.flipped]
    if not flipped:
        return []
    name, _ = filter_.become("%flipped", filter_.shape)
    body = [f"^bb0(%unused: {stored(filter_.dtype)}):"]
    for axis, (letter, size) in enumerate(zip(filter_.letters, filter_.shape, strict=True)):
        index = f"{size - 1} - i" if letter in flipped else "i"
        body.append(f"%i{axis} = linalg.index {axis} : index")
        body.append(f"%j{axis} = affine.apply affine_map<(i) -> ({index})>(%i{axis})")
    place = join(f"%j{axis}" for axis in range(len(filter_.shape)))
    body.append(f"%w = tensor.extract {name}[{place}] : {filter_.type}")
    body.append(f"linalg.yield %w : {stored(filter_.dtype)}")
    room = f"%room = tensor.empty() : {filter_.type}"
    return [room, _generic([], filter_, "%room", [], "\n".join(body))]


def _generic(inputs: list[_Tensor], out: _Tensor, start: str, terms: list[str], body: str) -> str:
    loops = join([*out.indices, *terms])
    maps = join(f"affine_map<({loops}) -> ({join(x.indices)})>" for x in (*inputs, out))
    kinds = join(['"parallel"'] * len(out.indices) + ['"reduction"'] * len(terms))
    ins = f"ins({join(x.name for x in inputs)} : {join(x.type for x in inputs)})" * bool(inputs)
    return (
        f"{out.name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"{ins} outs({start} : {out.type}) {{\n{body}\n}} -> {out.type}"
    )


def _zeros(name: str, tensor: str, element: str) -> list[str]:
    return [
        f"{name}_zero = arith.constant {_zero(element)}",
        f"{name}_room = tensor.empty() : {tensor}",
        f"{name} = linalg.fill ins({name}_zero : {element}) "
        f"outs({name}_room : {tensor}) -> {tensor}",
    ]


def _zero(element: str) -> str:
    return f"{'0.0' if is_float(element) else '0'} : {element}"


def _widened(name: str, dtype: str, total: str) -> str:
    cast = "bitcast" if dtype == total else widening(dtype)
    return f"arith.{cast} {name} : {stored(dtype)} to {total}"
