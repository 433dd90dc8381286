"""The network's arithmetic, against finite differences and against its definitions."""

import numpy as np
import pytest

from normcli.demo_net import adam, levenberg_marquardt
from normcli.demo_net.layers import BatchNorm, LayerNorm, Linear, Tanh
from normcli.demo_net.network import Network

NORMS = ["batch", "layer", "none"]
LAYERS = {
    "linear": lambda rng: Linear(4, 4, rng),
    "tanh": lambda rng: Tanh(),
    "batch": lambda rng: BatchNorm(4),
    "layer": lambda rng: LayerNorm(4),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def randomize_parameters(parameters, rng):
    """A gamma of 1 and a bias of 0 would hide a gradient that omits them."""
    for parameter in parameters:
        parameter.value = rng.normal(size=parameter.value.shape)


def compute_finite_differences(function, values, step=1e-6):
    derivatives = []
    for index in np.ndindex(values.shape):
        original = values[index]
        values[index] = original + step
        above = function()
        values[index] = original - step
        below = function()
        values[index] = original
        derivatives.append((above - below) / (2 * step))
    return np.array(derivatives)


def assert_gradient(gradient, loss_function, values):
    assert gradient.shape == values.shape
    np.testing.assert_allclose(
        gradient.ravel(), compute_finite_differences(loss_function, values), atol=1e-7
    )


@pytest.mark.parametrize("name", LAYERS)
def test_layer_gradients_match_finite_differences(name, rng):
    layer = LAYERS[name](rng)
    randomize_parameters(layer.parameters, rng)
    x, upstream = rng.normal(size=(2, 7, 4))

    def compute_loss():
        return np.sum(layer.forward(x, training=True) * upstream)

    compute_loss()
    assert_gradient(layer.backward(upstream), compute_loss, x)
    for parameter in layer.parameters:
        assert_gradient(parameter.gradient, compute_loss, parameter.value)


@pytest.mark.parametrize("norm", NORMS)
def test_network_gradients_match_finite_differences(norm, rng):
    network = Network(2, [5, 4], norm, rng)
    randomize_parameters(network.parameters, rng)
    x, y = rng.normal(size=(9, 2)), rng.normal(size=9)

    def compute_loss():
        return np.mean((network.forward(x, training=True) - y) ** 2)

    network.backward(2 * (network.forward(x, training=True) - y) / len(y))
    for parameter in network.parameters:
        assert_gradient(parameter.gradient, compute_loss, parameter.value)


def test_jacobian_matches_finite_differences(rng):
    network = Network(2, [3], "none", rng)
    randomize_parameters(network.parameters, rng)
    x = rng.normal(size=(6, 2))
    expected = [
        compute_finite_differences(lambda: network.forward(x), p.value) for p in network.parameters
    ]
    jacobian = levenberg_marquardt.compute_jacobian(network, x)
    np.testing.assert_allclose(jacobian, np.concatenate(expected).T, atol=1e-7)


@pytest.mark.parametrize(("name", "axis"), [("batch", 0), ("layer", 1)])
def test_normalization_is_a_z_score_along_its_axis(name, axis, rng):
    y = LAYERS[name](rng).forward(rng.normal(50, 30, (20, 4)), training=True)
    np.testing.assert_allclose(y.mean(axis), 0, atol=1e-12)
    np.testing.assert_allclose(y.std(axis), 1, atol=1e-6)


@pytest.mark.parametrize("name", ["batch", "layer"])
def test_normalization_of_a_constant_is_zero(name, rng):
    assert not LAYERS[name](rng).forward(np.full((3, 4), 7.0), training=True).any()


def test_batch_norm_predicts_with_running_statistics(rng):
    layer = BatchNorm(4)
    x = rng.normal(50, 30, (20, 4))
    training_output = layer.forward(x, training=True)
    layer.forward(x + 1000, training=False)
    np.testing.assert_allclose(layer.forward(x[:1], training=False), training_output[:1])


@pytest.mark.parametrize("norm", NORMS)
def test_prediction_is_independent_of_batch_size(norm, rng):
    network = Network(2, [5, 4], norm, rng)
    x = rng.normal(size=(30, 2))
    list(adam.train_network(network, x, x[:, 0] * x[:, 1], 20, rng))
    single_row_outputs = [network.forward(row[np.newaxis])[0] for row in x]
    np.testing.assert_allclose(single_row_outputs, network.forward(x), atol=1e-12)


def test_the_first_adam_step_moves_each_weight_by_the_learning_rate(rng):
    network = Network(2, [3], "none", rng)
    before = [parameter.value.copy() for parameter in network.parameters]
    for parameter in network.parameters:
        parameter.gradient = rng.uniform(1, 100, parameter.value.shape)
    adam.Adam(network).update_parameters(0.25)
    for old, parameter in zip(before, network.parameters, strict=True):
        np.testing.assert_allclose(old - parameter.value, 0.25)


def test_levenberg_marquardt_decreases_the_loss_and_stops_at_the_minimum(rng):
    network = Network(1, [1], "none", rng)
    x = np.linspace(-1, 1, 10)[:, np.newaxis]
    y = 2 * np.tanh(x[:, 0] + 0.3)
    losses = list(levenberg_marquardt.train_network(network, x, y, 1000))
    assert len(losses) < 1000
    assert (np.diff(losses) < 0).all()
    assert np.mean((network.forward(x) - y) ** 2) == losses[-1] < 1e-20
