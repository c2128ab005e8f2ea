"""What the training loop asks of a task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax

from maze_jax.config.schema import Config
from maze_jax.config.usage import unused_keys
from maze_jax.formats.reader import Objects
from maze_jax.models.parameters import Parameters

HeldOut = Literal["valid", "test"]


class Weights(NamedTuple):
    """Flat dictionaries of arrays. Muon takes the trainable matrices whose name ends in `kernel`."""

    trainable: Parameters
    frozen: Parameters


class Loss(NamedTuple):
    """Sums over a part of a batch. The loop adds them over devices before it divides `total` by `weight`.

    `metrics` maps each of `Task.metric_names` to such a (sum, weight) pair.
    """

    total: jax.Array
    weight: jax.Array
    metrics: Mapping[str, tuple[jax.Array, jax.Array]]


class Draw(NamedTuple):
    """What one device has from which to make its rows of a step's batch.

    Attributes:
        step_key: the same on every device.
        rows: the rows' indices in the global batch.
        row_keys: a key for each row, which depends on the seed, the step and that index alone.
        fed: these rows of what `Task.feed` gave for the step.
        constants: what `Task.constants` gave.
    """

    step_key: jax.Array
    rows: jax.Array
    row_keys: jax.Array
    fed: Any
    constants: Any
    weights: Weights


class Task:
    """Data, a model and a score. Making one is cheap and reads no data."""

    metric_names: tuple[str, ...] = ()
    # How many steps' batches are drawn at once. Above 1, `draw` sees weights up to that many steps old.
    lookahead = 1
    # Whether `init` reads weights from elsewhere, which may change, so that the run must keep them.
    borrows_start = False

    def __init__(self, config: Config) -> None:
        self.config = config
        self.stored_assets: Mapping[str, bytes] = {}
        self.stored_facts: Mapping[str, Any] = {}

    def prepare(self) -> dict[str, Any]:
        """Reads and checks the data before training, and gives facts to store with the run.

        A run is resumed only while its `data_digest` fact, and each digest under `held_out`, stays the same.
        """
        return {}

    def unused_keys(self) -> dict[str, str]:
        """After `prepare`, the config keys that have no effect on this run, each with the reason."""
        return unused_keys(self.config)

    def shapes(self) -> Mapping[str, Any]:
        """The shape of each weight, which stored ones must have. It may leave some out."""
        return {}

    def assets(self) -> Mapping[str, bytes]:
        """Files that the run keeps, such as a tokenizer. For a stored run they are `stored_assets`."""
        return {}

    def init(self, key: jax.Array) -> Weights:
        raise NotImplementedError

    def stored_start(self, frozen: Parameters) -> Weights | None:
        """The weights that the run began with, if the frozen ones hold them."""
        return None

    def constants(self) -> Any:
        """Arrays that stay on every device, such as a small training set."""
        return ()

    def feed(self, steps: range, rows: range) -> Any:
        """What the host adds to its rows of these steps: NumPy arrays of shape [steps, rows, ...]."""
        return ()

    def draw(self, draw: Draw) -> Any:
        """A batch, with a row axis in front of every array. It runs inside the compiled call."""
        raise NotImplementedError

    def losses(self, batch: Any) -> tuple[jax.Array | int, Sequence[Callable[[Weights, Any, jax.Array], Loss]]]:
        """Which of several compiled losses fits this microbatch, where they differ in shape."""
        return 0, [self.loss]

    def loss(self, weights: Weights, batch: Any, row_keys: jax.Array) -> Loss:
        raise NotImplementedError

    def mistakes(self, weights: Weights, split: HeldOut, most: int) -> list[dict[str, Any]]:
        """The first wrong records, as `eval --errors` writes them."""
        return []

    def predict(self, weights: Weights, found: Objects) -> list[dict[str, Any]]:
        """For each record in turn, a line with its `prediction` and its `source`."""
        raise NotImplementedError

    def flops_per_example(self) -> float | None:
        """The mean cost of one example's gradient, if the task can count it."""
        return None

    def evaluate(self, weights: Weights, split: HeldOut) -> dict[str, Any]:
        """Scores as JSON values. The best checkpoint has the highest `accuracy`, then the lowest `loss`."""
        raise NotImplementedError
