"""Levenberg-Marquardt, MATLAB's `trainlm`: for a few dozen weights and a few hundred rows."""

from collections.abc import Iterator

import numpy as np

from normcli.demo_net.network import Network

INITIAL_DAMPING = 1e-3
MIN_DAMPING = 1e-12
MAX_DAMPING = 1e10


def train_network(network: Network, x: np.ndarray, y: np.ndarray, epochs: int) -> Iterator[float]:
    """Yield the mean squared error after each step, and stop early where no step lowers it."""
    damping = INITIAL_DAMPING
    for _ in range(epochs):
        weights = np.concatenate([parameter.value.ravel() for parameter in network.parameters])
        residuals = network.forward(x) - y
        jacobian = compute_jacobian(network, x)
        # Low damping gives a Gauss-Newton step; high damping gives a short gradient descent step.
        while True:
            damped_hessian = jacobian.T @ jacobian + damping * np.eye(len(weights))
            _set_weights(network, weights - np.linalg.solve(damped_hessian, jacobian.T @ residuals))
            loss = float(np.mean((network.forward(x) - y) ** 2))
            if loss < np.mean(residuals**2):
                break
            damping *= 10
            if damping > MAX_DAMPING:
                _set_weights(network, weights)
                return
        damping = max(damping / 10, MIN_DAMPING)
        yield loss


def compute_jacobian(network: Network, x: np.ndarray) -> np.ndarray:
    """Return d(output)/d(weight), of shape (rows, weights), with one backward pass per row."""
    gradients = []
    for row in x:
        network.forward(row[np.newaxis], training=True)
        network.backward(np.ones(1))
        gradients.append(np.concatenate([p.gradient.ravel() for p in network.parameters]))
    return np.array(gradients)


def _set_weights(network: Network, weights: np.ndarray) -> None:
    end_offsets = np.cumsum([parameter.value.size for parameter in network.parameters])
    for parameter, values in zip(
        network.parameters, np.split(weights, end_offsets[:-1]), strict=True
    ):
        parameter.value = values.reshape(parameter.value.shape)
