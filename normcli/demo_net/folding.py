"""Folds the scalers and BatchNorm into the linear layers, which then work in original units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from normcli.demo_net.layers import EPSILON, BatchNorm, LayerNorm, Linear, Tanh
from normcli.demo_net.network import Network
from normcli.methods import linear
from normcli.methods.base import BatchParameters
from normcli.params.model import ColumnParams


@dataclass
class FoldedLayer:
    """`x @ weights + bias`, then LayerNorm if there is one, then the activation."""

    weights: np.ndarray
    bias: np.ndarray
    layer_norm: dict[str, object] | None = None
    activation: str = "linear"

    def fold_input_affine(self, slope: np.ndarray, offset: np.ndarray) -> None:
        """Fold in the affine map `slope * x + offset` that precedes this layer."""
        self.bias = self.bias + offset @ self.weights
        self.weights = slope[:, np.newaxis] * self.weights

    def fold_output_affine(self, slope: np.ndarray, offset: np.ndarray) -> None:
        """Fold in the affine map `slope * x + offset` that follows the matrix product and bias."""
        self.bias = slope * self.bias + offset
        self.weights = slope * self.weights


def can_fold(column: ColumnParams) -> bool:
    return isinstance(column.method, linear.Linear)


def fold_network(
    network: Network, inputs: Sequence[ColumnParams], target: ColumnParams
) -> list[FoldedLayer]:
    folded: list[FoldedLayer] = []
    for layer in network.layers:
        match layer:
            case Linear():
                folded.append(FoldedLayer(layer.weights.value, layer.bias.value))
            case BatchNorm():
                slope = layer.gamma.value / np.sqrt(layer.running_variance + EPSILON)
                folded[-1].fold_output_affine(slope, layer.beta.value - slope * layer.running_mean)
            case LayerNorm():
                # Its statistics differ from row to row, so no fixed weights can replace it.
                gamma, beta = layer.gamma.value, layer.beta.value
                folded[-1].layer_norm = {"gamma": gamma, "beta": beta, "epsilon": EPSILON}
            case Tanh():
                folded[-1].activation = "tanh"
    folded[0].fold_input_affine(*_compute_affine_coefficients(inputs))
    slope, offset = _compute_affine_coefficients([target])
    folded[-1].fold_output_affine(1 / slope, -offset / slope)
    return folded


def _compute_affine_coefficients(columns: Sequence[ColumnParams]) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and offsets for which `slope * raw + offset` is the normalized value."""
    slopes, offsets = [], []
    for column in columns:
        assert isinstance(column.method, linear.Linear)
        # Not f(1) - f(0), which suffers cancellation when the column lies far from zero.
        method, arrays = column.method.remove_offset(dict(column.arrays))
        slopes.append(method.forward(np.ones((1, 1)), BatchParameters(arrays, 1)))
        offsets.append(column.method.forward(np.zeros((1, 1)), BatchParameters(column.arrays, 1)))
    return np.ravel(slopes), np.ravel(offsets)
