"""The layers, with their forward and backward passes. A matrix holds one row per example."""

from dataclasses import dataclass, field

import numpy as np

# Added to a variance, so that a constant activation is not divided by zero.
EPSILON = 1e-5


@dataclass
class Parameter:
    """A trainable array, and the gradient of the loss from the last backward pass."""

    value: np.ndarray
    gradient: np.ndarray = field(init=False)


class Layer:
    parameters: tuple[Parameter, ...] = ()

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        raise NotImplementedError

    def backward(self, upstream: np.ndarray) -> np.ndarray:
        """Backpropagate `upstream`, the gradient at the last training output, to the input."""
        raise NotImplementedError


class Linear(Layer):
    def __init__(self, input_size: int, output_size: int, rng: np.random.Generator) -> None:
        # LeCun initialization: tanh does not saturate, provided that the inputs have unit scale.
        self.weights = Parameter(rng.normal(0, input_size**-0.5, (input_size, output_size)))
        self.bias = Parameter(np.zeros(output_size))
        self.parameters = (self.weights, self.bias)

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        self.x = x
        return x @ self.weights.value + self.bias.value

    def backward(self, upstream: np.ndarray) -> np.ndarray:
        self.weights.gradient = self.x.T @ upstream
        self.bias.gradient = upstream.sum(axis=0)
        return upstream @ self.weights.value.T


class Tanh(Layer):
    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        self.y = np.tanh(x)
        return self.y

    def backward(self, upstream: np.ndarray) -> np.ndarray:
        return upstream * (1 - self.y**2)


class Normalization(Layer):
    """A z-score along one axis, then a learned scale (gamma) and shift (beta) for each unit."""

    axis: int

    def __init__(self, unit_count: int) -> None:
        self.gamma = Parameter(np.ones(unit_count))
        self.beta = Parameter(np.zeros(unit_count))
        self.parameters = (self.gamma, self.beta)

    def compute_statistics(self, x: np.ndarray, training: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance to normalize `x` with."""
        return x.mean(self.axis, keepdims=True), x.var(self.axis, keepdims=True)

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        mean, variance = self.compute_statistics(x, training)
        self.std = np.sqrt(variance + EPSILON)
        self.z = (x - mean) / self.std
        return self.gamma.value * self.z + self.beta.value

    def backward(self, upstream: np.ndarray) -> np.ndarray:
        self.gamma.gradient = (upstream * self.z).sum(axis=0)
        self.beta.gradient = upstream.sum(axis=0)
        z_gradient = upstream * self.gamma.value
        mean_term = z_gradient.mean(self.axis, keepdims=True)
        variance_term = self.z * (z_gradient * self.z).mean(self.axis, keepdims=True)
        return (z_gradient - mean_term - variance_term) / self.std


class LayerNorm(Normalization):
    """Normalizes each row over its units, so rows never affect each other."""

    axis = 1


class BatchNorm(Normalization):
    """Normalizes each unit over the rows of a batch, and predicts with running statistics."""

    axis = 0
    momentum = 0.02

    def __init__(self, unit_count: int) -> None:
        super().__init__(unit_count)
        self.running_mean = np.zeros(unit_count)
        self.running_variance = np.ones(unit_count)
        self.batch_count = 0

    def compute_statistics(self, x: np.ndarray, training: bool) -> tuple[np.ndarray, np.ndarray]:
        if not training:
            return self.running_mean, self.running_variance
        mean, variance = x.mean(axis=0), x.var(axis=0)
        self.batch_count += 1
        # A cumulative average at first, or a short run would predict with the initial 0 and 1.
        weight = max(self.momentum, 1 / self.batch_count)
        self.running_mean += weight * (mean - self.running_mean)
        self.running_variance += weight * (variance - self.running_variance)
        return mean, variance
