"""Builds small ONNX models and imports them as iree-import-onnx does."""

import numpy as np
import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from onnx import helper, numpy_helper

from frontends.cases import Case


def import_model(model):
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    info.main_graph.graph_proto.name = "main"
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    return module.get_asm()


class Graph:
    """Values are names. An array given to a node becomes an initializer."""

    def __init__(self, opset=22):
        self.opsets = [helper.make_opsetid("", opset)]
        self.proto = helper.make_graph([], "main", [], [])
        self.inputs, self.expected = [], []

    def input(self, array, dynamic=()):
        name = f"input{len(self.inputs)}"
        self.proto.input.append(_declare(name, array, array.dtype, dynamic))
        self.inputs.append(array)
        return name

    def node(self, kind, *operands, **attributes):
        names = [each if isinstance(each, str) else self._initializer(each) for each in operands]
        name = f"value{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def output(self, name, expected, dtype=None, dynamic=()):
        dtype = dtype or (self.inputs[0].dtype if expected.dtype.kind == "f" else expected.dtype)
        self.proto.output.append(_declare(name, expected, dtype, dynamic))
        self.expected.append(expected)

    def model(self):
        return helper.make_model(self.proto, opset_imports=self.opsets)

    def case(self):
        return Case(import_model(self.model()), self.inputs, self.expected)

    def _initializer(self, array):
        name = f"constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def _declare(name, array, dtype, dynamic):
    shape = [f"{name}_{i}" if i in dynamic else size for i, size in enumerate(array.shape)]
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )
