"""A multilayer perceptron that predicts one number per row."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from normcli.demo_net.layers import BatchNorm, Layer, LayerNorm, Linear, Tanh

NORMALIZATION_LAYERS = {"batch": BatchNorm, "layer": LayerNorm}
PREDICTION_BATCH_SIZE = 4096


class Network:
    """Each hidden layer is linear, normalization and tanh. The output layer is linear.

    `norm` is "batch", "layer" or "none".
    """

    def __init__(
        self, input_size: int, hidden_sizes: Sequence[int], norm: str, rng: np.random.Generator
    ) -> None:
        self.layers: list[Layer] = []
        for fan_in, unit_count in pairwise([input_size, *hidden_sizes]):
            self.layers.append(Linear(fan_in, unit_count, rng))
            if norm != "none":
                self.layers.append(NORMALIZATION_LAYERS[norm](unit_count))
            self.layers.append(Tanh())
        self.layers.append(Linear(hidden_sizes[-1], 1, rng))
        self.parameters = [parameter for layer in self.layers for parameter in layer.parameters]

    def forward(self, x: np.ndarray, training: bool = False) -> np.ndarray:
        for layer in self.layers:
            x = layer.forward(x, training)
        return x[:, 0]

    def backward(self, output_gradient: np.ndarray) -> None:
        """Set each parameter's gradient. Call it after `forward` with `training=True`."""
        gradient = output_gradient[:, np.newaxis]
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Run `forward` in batches, to bound the memory that the activations take."""
        starts = range(0, len(x), PREDICTION_BATCH_SIZE)
        return np.concatenate(
            [self.forward(x[start : start + PREDICTION_BATCH_SIZE]) for start in starts]
        )
