"""What the compiled step asks of a task: batches, and their loss."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax

from maze_jax.aliases import Json, Tree
from maze_jax.nn.spec import Parameters

Batch = TypeVar("Batch")


class Weights(NamedTuple):
    """Flat dictionaries of arrays. Muon takes the trainable matrices whose name ends in `kernel`."""

    trainable: Parameters
    frozen: Parameters


class Loss(NamedTuple):
    """Sums over a part of a batch. The loop adds them over devices before it divides `total` by `weight`.

    `metrics` maps each of `Objective.metric_names` to such a (sum, weight) pair.
    """

    total: jax.Array
    weight: jax.Array
    metrics: Mapping[str, tuple[jax.Array, jax.Array]]


class BatchInputs(NamedTuple):
    """What one device has from which to make its rows of a step's batch.

    Attributes:
        step_key: the same on every device.
        rows: the rows' indices in the global batch.
        row_keys: a key for each row, which depends on the seed, the step and that index alone.
        host_batch: these rows of what `Objective.host_batch` gave for the step.
        constants: what `Objective.constants` gave.
    """

    step_key: jax.Array
    rows: jax.Array
    row_keys: jax.Array
    host_batch: Tree
    constants: Tree
    weights: Weights


class Objective(Generic[Batch]):
    """Training data that has been read and checked, with its loss. A subclass needs `draw` and `loss`."""

    metric_names: tuple[str, ...] = ()
    # How many steps' batches are drawn at once. Above 1, `draw` sees weights up to that many steps old.
    prefetch_steps: int = 1
    updates_per_batch: int = 1  # Of the optimiser. Together they are one step, at one learning rate.
    max_steps_per_call: int = 2**31  # Lower it where `host_batch` is large.
    max_rows_on_cpu: int | None = None  # Of a microbatch. Otherwise as many as fit the cache.
    shown: tuple[str, ...] = ("loss", "accuracy")  # On the progress bar.
    can_fail: bool = False  # See `failure`.

    def provenance(self) -> Json:
        """Where the data came from. A run resumes only while `data_digest`, and each digest under `held_out`, holds."""
        return {}

    def unused_keys(self) -> dict[str, str]:
        """The config keys without effect, each with the reason, where it knows more of them than the config does."""
        return {}

    def flops_per_example(self) -> float | None:
        """The mean cost of one example's gradient, if it can be counted."""
        return None

    def constants(self) -> object:
        """Arrays that stay on every device, such as a small training set."""
        return ()

    def needs(self, frozen_name: str) -> bool:
        """Whether the step reads this frozen array. The others stay on the host."""
        return True

    def gathers(self, trainable_name: str) -> bool:
        """Whether the loss takes this array as a `Shard`, under `config.shard_weights`. It gets the others whole."""
        return False

    def host_batch(self, steps: range, rows: range) -> object:
        """What the host adds to its rows of these steps: NumPy arrays of shape [steps, rows, ...]."""
        return ()

    def draw(self, inputs: BatchInputs) -> Batch:
        """A batch, with a row axis in front of every array. It runs inside the compiled call."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> tuple[jax.Array | int, Sequence[Callable[[Weights, Batch, jax.Array], Loss]]]:
        """Which of several compiled losses fits this microbatch, where they differ in shape.

        Under `config.shard_weights` all devices take the highest index, so each loss must serve the earlier ones' rows.
        """
        return 0, [self.loss]

    def loss(self, weights: Weights, batch: Batch, row_keys: jax.Array) -> Loss:
        raise NotImplementedError

    def blank_sample(self) -> Tree:
        """Zeros in the shapes of `sample`."""
        return ()

    def sample(self, batch: Batch) -> Tree:
        """A few arrays from the first row, which `describe` turns into lines of `samples.jsonl`."""
        return ()

    def describe(self, sample: Tree) -> list[Json]:
        return []

    def advice(self, logged: Mapping[str, float | None]) -> str | None:
        """A warning, if these means show that training cannot work. A run gives each one once."""
        return None

    def failure(self) -> str | None:
        """What went wrong in a call to this host. From then on the loss must be NaN.

        With `can_fail`, such a step changes nothing, so that the run can be saved as it was before.
        """
        return None
