"""Mini-batch training with Adam, on the mean squared error."""

import math
from collections.abc import Iterator

import numpy as np

from normcli.demo_net.network import Network

# BatchNorm's statistics are noisy in a small batch, and that noise limits the fit.
BATCH_SIZE = 512
LEARNING_RATE = 0.03
FIRST_MOMENT_DECAY = 0.9
SECOND_MOMENT_DECAY = 0.999


class Adam:
    """Each update is the gradient's first moment over the square root of its second moment."""

    def __init__(self, network: Network) -> None:
        self.parameters = network.parameters
        self.first_moments = [np.zeros_like(parameter.value) for parameter in self.parameters]
        self.second_moments = [np.zeros_like(parameter.value) for parameter in self.parameters]
        self.step_count = 0

    def update_parameters(self, learning_rate: float) -> None:
        self.step_count += 1
        for parameter, first_moment, second_moment in zip(
            self.parameters, self.first_moments, self.second_moments, strict=True
        ):
            first_moment += (1 - FIRST_MOMENT_DECAY) * (parameter.gradient - first_moment)
            second_moment += (1 - SECOND_MOMENT_DECAY) * (parameter.gradient**2 - second_moment)
            # Bias correction: both moving averages start at zero, which would bias the first steps.
            unbiased_first = first_moment / (1 - FIRST_MOMENT_DECAY**self.step_count)
            unbiased_second = second_moment / (1 - SECOND_MOMENT_DECAY**self.step_count)
            parameter.value -= learning_rate * unbiased_first / (np.sqrt(unbiased_second) + 1e-8)


def count_batches(row_count: int) -> int:
    return math.ceil(row_count / BATCH_SIZE)


def train_network(
    network: Network, x: np.ndarray, y: np.ndarray, epochs: int, rng: np.random.Generator
) -> Iterator[float]:
    """Train `network` in place, and yield the mean loss of each epoch."""
    optimizer = Adam(network)
    batch_count = count_batches(len(y))
    for _ in range(epochs):
        losses = []
        # Equal batch sizes, because a final batch of a single row would have no variance.
        for row_indices in np.array_split(rng.permutation(len(y)), batch_count):
            residuals = network.forward(x[row_indices], training=True) - y[row_indices]
            network.backward(2 * residuals / len(row_indices))
            # Cosine decay to zero, so that the weights and then the running statistics converge.
            progress = optimizer.step_count / (epochs * batch_count)
            optimizer.update_parameters(LEARNING_RATE * (1 + math.cos(math.pi * progress)) / 2)
            losses.append(np.mean(residuals**2))
        yield float(np.mean(losses))
