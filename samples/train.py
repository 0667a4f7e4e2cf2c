"""Trains a small convolutional network with every convolution compiled by convgemm.

One step of gradient descent holds the forward, backward-data and backward-weight convolutions.
It is exported from JAX once and called in a loop, with the parameters staying on the device.
JAX trains the same network on the CPU, and the two loss curves must agree.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import convgemm

LAYERS = ((3, 8, 1), (8, 16, 2), (16, 16, 1))  # Input channels, output channels, stride.
BATCH, SIZE, CLASSES = 16, 12, 4
LEARNING_RATE = 0.2
TOLERANCE = 1e-3  # Of each loss, relative.

Array = Any  # NumPy's, JAX's or IREE's.


def initial_parameters(random: np.random.Generator) -> list[Array]:
    """A filter for each layer, then the classifier's matrix."""
    shapes = [*((3, 3, inputs, outputs) for inputs, outputs, _ in LAYERS), (LAYERS[-1][1], CLASSES)]
    return [random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("f4") for shape in shapes]


def stripes(random: np.random.Generator) -> tuple[Array, Array]:
    """A batch of noisy striped images, and one-hot labels for the stripes' directions."""
    labels = random.integers(CLASSES, size=BATCH)
    angles = np.pi / CLASSES * labels.reshape(-1, 1, 1, 1)
    rows, columns = np.indices((SIZE, SIZE, 1))[:2]
    phases = random.uniform(0, 2 * np.pi, (BATCH, 1, 1, 3))
    images = np.sin(1.5 * (rows * np.cos(angles) + columns * np.sin(angles)) + phases)
    images += random.normal(0, 0.3, images.shape)
    return images.astype("f4"), np.eye(CLASSES, dtype="f4")[labels]


def loss(parameters: Sequence[Array], images: Array, labels: Array) -> Array:
    *filters, classifier = parameters
    features = images
    for filter_, (_, _, stride) in zip(filters, LAYERS, strict=True):
        features = jax.lax.conv_general_dilated(
            features, filter_, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        features = jax.nn.silu(2 * features)
    logits = features.mean((1, 2)) @ classifier
    return -jnp.mean(jnp.sum(labels * jax.nn.log_softmax(logits), axis=1))


@jax.jit
def step(images: Array, labels: Array, *parameters: Array) -> tuple[Array, ...]:
    """Returns the loss and the updated parameters."""
    value, gradients = jax.value_and_grad(loss)(parameters, images, labels)
    return value, *(p - LEARNING_RATE * g for p, g in zip(parameters, gradients, strict=True))


def train(
    function: Callable[..., Sequence[Array]],
    parameters: Sequence[Array],
    batches: Sequence[tuple[Array, Array]],
    to_device: Callable[[Array], Array],
) -> list[Array]:
    """Returns the loss at each step."""
    losses = []
    parameters = list(map(to_device, parameters))
    for batch in batches:
        value, *parameters = function(*map(to_device, batch), *parameters)
        losses.append(value)
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="such as sm_90 (default: this machine's GPU)")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    random = np.random.default_rng(0)
    parameters = initial_parameters(random)
    batches = [stripes(random) for _ in range(arguments.steps)]

    source = jax.export.export(step, platforms=["cpu"])(*batches[0], *parameters).mlir_module()
    try:
        vmfb = convgemm.compile(source, target=arguments.target, flags=["--convgemm-strict"])
        module = convgemm.load(vmfb)
    except convgemm.Error as error:
        sys.exit(str(error))

    losses = train(module, parameters, batches, module.to_device)
    ours = [float(module.to_host(value)) for value in losses]
    theirs = [float(value) for value in train(step, parameters, batches, jnp.asarray)]
    print(f"{'step':>4} {'convgemm':>10} {'JAX':>10}")
    for number, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        print(f"{number:4} {our:10.6f} {their:10.6f}")
    if not np.allclose(ours, theirs, rtol=TOLERANCE, atol=0):
        sys.exit(f"The loss curves differ by more than {TOLERANCE:.1%}.")


if __name__ == "__main__":
    with jax.default_device(jax.devices("cpu")[0]):
        main()
