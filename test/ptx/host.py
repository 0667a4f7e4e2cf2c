"""Runs a module: its kernels by the interpreter, and what is between them in NumPy."""

import functools
import operator
import re
from unittest import mock

import ml_dtypes
import numpy as np
from iree.compiler import ir

import support
from convgemm_passes.runner import Pass
from ptx import control, syntax
from ptx.machine import Machine

_TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "i32": np.int32,
}
_ARITHMETIC = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.divsi": operator.floordiv,
}


class Interpreter:
    """`run` stands in for `support.run`."""

    def __init__(self, target="sm_80"):
        self._target, self._entries, self._executables = target, {}, {}
        self.machines = []  # as each dispatch left it

    def run(self, source, *arrays):
        vmfb, text = self._build(source)
        for ptx in re.findall(rb"\.version [^\0]*", vmfb):
            self._entries |= syntax.entries(ptx.decode())
        with ir.Context():
            module = ir.Module.parse(text)
            self._executables = {x.attributes["sym_name"].value: x for x in module.body}
            main = self._executables.get("main$async") or self._executables["main"]
            body = main.regions[0].blocks[0]

            @functools.cache
            def evaluate(value):
                if isinstance(value.owner, ir.Block):
                    return arrays[ir.BlockArgument(value).arg_number]
                if value.owner.name == "hal.tensor.barrier":
                    return evaluate(value.owner.operands[ir.OpResult(value).result_number])
                if value.owner.name == "flow.dispatch":
                    return dispatched(value.owner.operation)[ir.OpResult(value).result_number]
                return self._result(value.owner.operation, evaluate)

            @functools.cache
            def dispatched(op):
                arguments = [evaluate(x) for x in op.operands if str(x.type) != "index"]
                name = op.attributes["entry_points"][0].value[0]
                tied = [x.value for x in op.attributes["tied_operands"]]
                scratch = [
                    np.zeros(x.type.shape, np.int8)
                    for x in op.results[len(tied) - tied.count(-1) :]
                ]
                buffers = self._dispatch(name, arguments, scratch)
                return [buffers[i] for i in tied]

            return [evaluate(x) for x in list(body)[-1].operands]

    def _build(self, source):
        """The compiled module, and its text as convgemm's last pass leaves it."""
        texts = []

        def run(step, module, options, run=Pass.run):
            succeeded = run(step, module, options)
            if step.name == "convgemm-emit-kernels":
                texts.append(str(module))
            return succeeded

        with mock.patch.object(Pass, "run", run):
            return support.build(source, self._target), texts[0]

    def _result(self, op, evaluate):
        operands = map(evaluate, op.operands)
        match op.name:
            case "hal.tensor.import" | "hal.tensor.export":
                return next(operands)
            case "arith.index_castui" | "tensor.cast":
                return next(operands)
            case "arith.constant":
                return op.attributes["value"].value
            case name if name in _ARITHMETIC:
                return _ARITHMETIC[name](*operands)
            case "hal.buffer_view.dim":
                return next(operands).shape[op.attributes["index"].value]
            case "tensor.dim":
                return next(operands).shape[next(operands)]
            case "tensor.expand_shape" | "tensor.collapse_shape":
                return next(operands).reshape([max(n, -1) for n in op.result.type.shape])
            case "linalg.transpose":
                return next(operands).transpose(list(op.attributes["permutation"])).copy()
            case "flow.tensor.alloca":
                shape = [next(operands) if n < 0 else n for n in op.result.type.shape]
                dtype = np.dtype(_TYPES[str(op.result.type.element_type)])
                return np.full([*shape, dtype.itemsize], 0xFF, np.uint8).view(dtype)[..., 0]
        raise NotImplementedError(op.name)

    def _dispatch(self, name, arguments, scratch):
        """Gives all of its buffers."""
        buffers = [x for x in arguments if isinstance(x, np.ndarray)]
        entry, constants = self._entries[name], arguments[len(buffers) :]
        buffers += scratch
        machine = Machine(
            entry, *support.launch_of(str(self._executables[name])), buffers, constants
        )
        control.execute(entry, machine)
        self.machines.append(machine)
        return machine.memory.contents()
