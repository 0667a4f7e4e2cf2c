"""Writes a layer as linalg, in the forms that front ends use."""

from layer import SHIFT, Layer

_REQUANTISE = f"""
    %shift = arith.constant {SHIFT} : i32
    %least = arith.constant -128 : i32
    %most = arith.constant 127 : i32
    %shifted = arith.shrsi %in, %shift : i32
    %raised = arith.maxsi %shifted, %least : i32
    %clamped = arith.minsi %raised, %most : i32
    %r = arith.trunci %clamped : i32 to i8
    linalg.yield %r : i8"""


def linalg_module(layer: Layer) -> str:
    """`@main` takes the layer's two inputs in its layouts, and returns the result."""
    return _Writer(layer).text()


class _Writer:
    def __init__(self, layer: Layer) -> None:
        self.layer, self.lines = layer, list[str]()
        self.rank, self.total = len(layer.size), "i32" if layer.dtype == "i8" else "f32"
        self.shapes = {role: list[int | str](layer.torch_shape(role)) for role in "xwy"}
        if layer.dynamic_batch:
            self.shapes["x"][0] = self.shapes["y"][0] = "%n"
        self.names = {role: f"%{role}" for role in "xwy"}

    def text(self) -> str:
        layer, (first, second, result) = self.layer, self.layer.roles
        arguments = ", ".join(f"%{role}: {self.type(role)}" for role in (first, second))
        result_type = self.type(result, layer.result_type)
        zero = "0" if layer.dtype == "i8" else "0.0"
        self.lines += [
            f"%zero = arith.constant {zero} : {layer.dtype}",
            f"%start = arith.constant {zero} : {self.total}",
            "%c0 = arith.constant 0 : index",
            f"%n = tensor.dim %{first}, %c0 : {self.type(first)}",
        ]
        if layer.direction == "dgrad":
            reach = [(taps - 1) * d for taps, d in zip(layer.filter, layer.dilation, strict=True)]
            starts = [r - pad[0] for r, pad in zip(reach, layer.pad, strict=True)]
            sizes = [n + r for n, r in zip(layer.size, reach, strict=True)]
            self.embed("y", starts, sizes, layer.stride)
            self.flip()
        else:
            sizes = [n + sum(pad) for n, pad in zip(layer.size, layer.pad, strict=True)]
            self.embed("x", [pad[0] for pad in layer.pad], sizes, (1,) * self.rank)
        self.convolve()
        if layer.result_type != self.total:
            cast = f"%r = arith.truncf %in : f32 to {layer.dtype}\nlinalg.yield %r : {layer.dtype}"
            cast = _REQUANTISE if layer.requantised else cast
            self.generic(result, [(self.names[result], self.type(result, self.total))], cast)
        body = "\n  ".join([*self.lines, f"return {self.names[result]} : {result_type}"])
        return f"func.func @main({arguments}) -> {result_type} {{\n  {body}\n}}\n"

    def stored(self, role: str, values: list[int | str]) -> list[int | str]:
        return [values[axis] for axis in self.layer.order(role)]

    def type(self, role: str, dtype: str = "") -> str:
        return _tensor(self.stored(role, self.shapes[role]), dtype or self.layer.dtype)

    def define(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def empty(self, tensor: str) -> str:
        return self.define(f"tensor.empty({'%n' * ('?' in tensor)}) : {tensor}")

    def zeros(self, tensor: str, zero: str, dtype: str) -> str:
        fill = f"linalg.fill ins({zero} : {dtype}) outs({self.empty(tensor)} : {tensor})"
        return self.define(f"{fill} -> {tensor}")

    def embed(self, role: str, starts: list[int], sizes: list[int], steps: tuple[int, ...]) -> None:
        """Places the tensor in zeros, `steps` apart, and crops what does not fit `sizes`."""
        shape, dtype, source = self.shapes[role], self.layer.dtype, self.type(role)
        low = [max(start, 0) for start in starts]
        ends = [a + (int(n) - 1) * s + 1 for a, n, s in zip(low, shape[2:], steps, strict=True)]
        crops = [a - start for a, start in zip(low, starts, strict=True)]
        whole = [max(end, crop + n) for end, crop, n in zip(ends, crops, sizes, strict=True)]

        def listed(leading: list[int | str], spatial: list[int] | tuple[int, ...]) -> str:
            return f"[{', '.join(map(str, self.stored(role, [*leading, *spatial])))}]"

        self.shapes[role] = [*shape[:2], *whole]
        name, target = self.names[role], self.type(role)
        if max(steps) > 1:
            where = f"{listed([0, 0], low)} {listed(shape, ())} {listed([1, 1], steps)}"
            zeros = self.zeros(target, "%zero", dtype)
            name = self.define(
                f"tensor.insert_slice {name} into {zeros}{where} : {source} into {target}"
            )
        elif source != target:
            high = [n - end for n, end in zip(whole, ends, strict=True)]
            indices = ", ".join(f"%i{i}: index" for i in range(2 + self.rank))
            name = self.define(
                f"tensor.pad {name} low{listed([0, 0], low)} high{listed([0, 0], high)} "
                f"{{\n^bb0({indices}):\ntensor.yield %zero : {dtype}\n}} : {source} to {target}"
            )
        if whole != sizes:
            self.shapes[role] = [*shape[:2], *sizes]
            where = f"{listed([0, 0], crops)} {listed(shape[:2], sizes)} {[1] * len(shape)}"
            name = self.define(
                f"tensor.extract_slice {name}{where} : {target} to {self.type(role)}"
            )
        self.names[role] = name

    def flip(self) -> None:
        body = []
        for i, axis in enumerate(self.layer.order("w")):
            body.append(f"%{'ij'[axis >= 2]}{i} = linalg.index {i} : index")
            if axis >= 2:
                body.append(f"%last{i} = arith.constant {self.layer.filter[axis - 2] - 1} : index")
                body.append(f"%i{i} = arith.subi %last{i}, %j{i} : index")
        indices = ", ".join(f"%i{i}" for i in range(2 + self.rank))
        body.append(f"%r = tensor.extract %w[{indices}] : {self.type('w')}")
        self.generic("w", [], "\n".join([*body, f"linalg.yield %r : {self.layer.dtype}"]))

    def generic(self, role: str, inputs: list[tuple[str, str]], body: str) -> None:
        loops, tensor = [f"d{i}" for i in range(2 + self.rank)], self.type(role)
        maps = [_map(loops, loops)] * (len(inputs) + 1)
        ins = "".join(f"ins({name} : {source}) " for name, source in inputs)
        arguments = f"%in: {self.total}, " * len(inputs)
        self.names[role] = self.define(
            f"linalg.generic {_traits(maps, ['parallel'] * len(loops))} "
            f"{ins}outs({self.empty(tensor)} : {tensor}) "
            f"{{\n^bb0({arguments}%out: {self.layer.dtype}):\n{body}\n}} -> {tensor}"
        )

    def convolve(self) -> None:
        layer, (first, second, result) = self.layer, self.layer.roles
        self.names[result] = self.zeros(self.type(result, self.total), "%start", self.total)
        outputs, taps = ([f"{x}{i}" for i in range(self.rank)] for x in "ot")
        steps = (1,) * self.rank if layer.direction == "dgrad" else layer.stride
        axes = zip(outputs, steps, taps, layer.dilation, strict=True)
        windows = [f"{o} * {s} + {t} * {d}" for o, s, t, d in axes]
        coordinates = {
            "x": ["n", "c", *(outputs if layer.direction == "dgrad" else windows)],
            "w": ["k", "c", *taps],
            "y": ["n", "k", *(windows if layer.direction == "dgrad" else outputs)],
        }
        loops = ["n", *"g" * (layer.groups > 1), "k", "c", *outputs, *taps]
        names, types, maps, regroup = [], [], [], ""
        for role in layer.roles:
            dtype = self.total if role == result else layer.dtype
            name, flat = self.names[role], self.type(role, dtype)
            shape, index = (
                self.stored(role, self.shapes[role]),
                self.stored(role, [*coordinates[role]]),
            )
            if layer.groups > 1:
                at = layer.order(role).index(0 if role == "w" else 1)
                groups = [[i + (i > at), at + 1][: 1 + (i == at)] for i in range(len(shape))]
                shape[at : at + 1] = layer.groups, int(shape[at]) // layer.groups
                index.insert(at, "g")
                sizes, grouped = ", ".join(map(str, shape)), _tensor(shape, dtype)
                name = self.define(
                    f"tensor.expand_shape {name} {groups} output_shape [{sizes}] "
                    f": {flat} into {grouped}"
                )
                regroup = f"{groups} : {grouped} into {flat}"
            names.append(name)
            types.append(_tensor(shape, dtype))
            maps.append(_map(loops, index))
        operands = (
            f"ins({names[0]}, {names[1]} : {types[0]}, {types[1]}) outs({names[2]} : {types[2]})"
        )
        named = f"{layer.layout}_{layer.filter_layout or 'f' + layer.layout[1:]}"
        plain = (first, second, self.rank, layer.groups) == ("x", "w", 2, 1)
        if plain and named in ("nhwc_fhwc", "nhwc_hwcf", "nchw_fchw"):
            window = ", ".join(
                f"{key} = dense<{list(value)}> : vector<2xi64>"
                for key, value in (("strides", layer.stride), ("dilations", layer.dilation))
            )
            total = self.define(f"linalg.conv_2d_{named} {{{window}}} {operands} -> {types[2]}")
        else:
            kinds = ["parallel" if loop in index else "reduction" for loop in loops]
            total = self.define(
                f"linalg.generic {_traits(maps, kinds)} {operands} "
                f"{{{self.multiply_add()}}} -> {types[2]}"
            )
        self.names[result] = (
            self.define(f"tensor.collapse_shape {total} {regroup}") if regroup else total
        )

    def multiply_add(self) -> str:
        dtype, total = self.layer.dtype, self.total
        cast = "bitcast" if dtype == total else "extsi" if dtype == "i8" else "extf"
        return f"""
    ^bb0(%a: {dtype}, %b: {dtype}, %sum: {total}):
      %wide_a = arith.{cast} %a : {dtype} to {total}
      %wide_b = arith.{cast} %b : {dtype} to {total}
      %product = arith.mul{total[0]} %wide_a, %wide_b : {total}
      %next = arith.add{total[0]} %sum, %product : {total}
      linalg.yield %next : {total}
  """


def _tensor(shape: list[int | str], dtype: str) -> str:
    return f"tensor<{''.join(f'{n}x' for n in shape).replace('%n', '?')}{dtype}>"


def _map(loops: list[str], index: list[str] | list[int | str]) -> str:
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(map(str, index))})>"


def _traits(maps: list[str], kinds: list[str]) -> str:
    quoted = ", ".join(f'"{kind}"' for kind in kinds)
    return f"{{indexing_maps = [{', '.join(maps)}], iterator_types = [{quoted}]}}"
