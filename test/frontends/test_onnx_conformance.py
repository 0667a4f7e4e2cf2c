"""The conformance cases that the `onnx` package defines for its convolutions."""

import importlib

import numpy as np
import pytest
from onnx.backend.test.case import node

from frontends.cases import Case, widened
from frontends.from_onnx import import_model

OPERATORS = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv")

# Importing an operator's module registers its cases. `collect_testcases` would import them all.
for operator in OPERATORS:
    importlib.import_module(f"{node.__name__}.{operator.lower()}")
CASES = [case for case in node._NodeTestCases if case.model.graph.node[0].op_type in OPERATORS]


def test_finds_the_cases():
    assert len(CASES) >= 20


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conforms(case):
    ((inputs, outputs),) = case.data_sets
    source = import_model(case.model)
    Case(source, list(map(np.asarray, inputs)), list(map(widened, outputs))).check()
