"""Compiles an ONNX model with a dynamic batch. It needs `pip install 'convgemm[onnx]'`."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import convgemm

GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
smooth (float[batch, 4, 12, 12] images) => (float[batch, 8, 12, 12] features) {
    sums = Conv <pads = [1, 1, 1, 1]> (images, weights)
    features = Relu (sums)
}"""

random = np.random.default_rng()
model = onnx.parser.parse_model(GRAPH)
weights = random.standard_normal((8, 4, 3, 3), np.float32)
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
with tempfile.TemporaryDirectory() as folder:
    onnx.save(model, path := Path(folder, "model.onnx"))
    module = convgemm.load(convgemm.compile(path))

for batch in (1, 3):
    images = random.standard_normal((batch, 4, 12, 12), np.float32)
    (expected,) = ReferenceEvaluator(model).run(None, {"images": images})
    np.testing.assert_allclose(module(images), expected, rtol=1e-4, atol=1e-4)
print(f"The results on {module.device.name} agree with ONNX's reference.")
