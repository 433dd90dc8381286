"""Trains a network with Adam or, for --classic, with Levenberg-Marquardt."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from normcli.demo_net import adam, levenberg_marquardt
from normcli.demo_net.network import Network
from normcli.errors import DataError
from normcli.messages import pluralize

DEFAULT_EPOCHS = 300
# A large table needs no more steps than this, so it gets fewer epochs by default.
DEFAULT_STEP_BUDGET = 5000
CLASSIC_TARGET_MSE = 1e-4
CLASSIC_MAX_ATTEMPTS = 20

# Called with the completed epoch count, the planned epoch count and the latest loss.
EpochCallback = Callable[[int, int, float], None]


class DivergenceError(DataError):
    """The loss, a prediction or an error metric overflowed float64."""


@dataclass(frozen=True)
class TrainingConfig:
    hidden_sizes: tuple[int, ...]
    norm: str
    epochs: int | None
    seed: int
    classic: bool = False


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    losses: list[float]
    summary: str


def train_model(
    config: TrainingConfig, x: np.ndarray, y: np.ndarray, on_epoch: EpochCallback
) -> TrainedModel:
    return (_train_classic if config.classic else _train_with_adam)(config, x, y, on_epoch)


def _train_with_adam(
    config: TrainingConfig, x: np.ndarray, y: np.ndarray, on_epoch: EpochCallback
) -> TrainedModel:
    rng = np.random.default_rng(config.seed)
    network = Network(x.shape[1], config.hidden_sizes, config.norm, rng)
    epoch_budget = math.ceil(DEFAULT_STEP_BUDGET / adam.count_batches(len(y)))
    epochs = config.epochs or min(DEFAULT_EPOCHS, epoch_budget)
    losses = []
    for epoch, loss in enumerate(adam.train_network(network, x, y, epochs, rng), start=1):
        if not math.isfinite(loss):
            raise DivergenceError(
                f"training diverged in epoch {epoch}: the loss overflowed. "
                "Pass -m minmax, which keeps every training value within [-1, 1]."
            )
        losses.append(loss)
        on_epoch(epoch, epochs, loss)
    return TrainedModel(network, losses, f"{pluralize(epochs, 'epoch')} of Adam")


def _train_classic(
    config: TrainingConfig, x: np.ndarray, y: np.ndarray, on_epoch: EpochCallback
) -> TrainedModel:
    """Train with random restarts, because some initializations stall in a local minimum."""
    rng = np.random.default_rng(config.seed)
    epochs = config.epochs or DEFAULT_EPOCHS
    for attempt in range(1, CLASSIC_MAX_ATTEMPTS + 1):
        network = Network(x.shape[1], config.hidden_sizes, config.norm, rng)
        losses = []
        for epoch, loss in enumerate(
            levenberg_marquardt.train_network(network, x, y, epochs), start=1
        ):
            losses.append(loss)
            on_epoch(epoch, epochs, loss)
            if loss < CLASSIC_TARGET_MSE:
                summary = f"{pluralize(epoch, 'epoch')} of Levenberg-Marquardt from start {attempt}"
                return TrainedModel(network, losses, summary)
    raise DataError(
        f"none of {CLASSIC_MAX_ATTEMPTS} random starts reached a mean squared error below "
        f"{CLASSIC_TARGET_MSE} in {pluralize(epochs, 'epoch')}. Raise --epochs."
    )
