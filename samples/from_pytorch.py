"""Compiles a PyTorch model for this machine's GPU. It needs `pip install 'convgemm[torch]'`."""

import numpy as np
import torch
from torch import nn

import convgemm

model = nn.Sequential(
    nn.Conv2d(3, 8, 3, stride=2, padding=1),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.Conv2d(8, 16, 1),
).eval()
module = convgemm.load(convgemm.compile(model, (torch.empty(2, 3, 16, 16),)))

images = torch.randn(2, 3, 16, 16)
np.testing.assert_allclose(module(images.numpy()), model(images).detach(), rtol=1e-4, atol=1e-5)
print(f"The result on {module.device.name} agrees with PyTorch.")
