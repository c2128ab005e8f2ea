"""What the compiled step asks of a task: batches, and their loss."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import jax

from maze_jax.aliases import Json, Tree
from maze_jax.data.epochs import all_steps
from maze_jax.nn.spec import Parameters
from maze_jax.trees import take

if TYPE_CHECKING:
    import grain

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


LossFn = Callable[[Weights, Tree, jax.Array], Loss]


class BatchInputs(NamedTuple):
    """What one device has from which to make its rows of a step's batch.

    Attributes:
        step_key: the same on every device.
        rows: the rows' indices in the global batch.
        row_keys: a key for each row, which depends on the seed, the step and that index alone.
        host_batch: these rows of the step's element of `Objective.dataset`.
        constants: what `Objective.constants` gave.
    """

    step_key: jax.Array
    rows: jax.Array
    row_keys: jax.Array
    host_batch: Tree
    constants: Tree
    weights: Weights


class Objective(Generic[Batch]):
    """Training data that has been read and checked, with its loss. A subclass needs `draw` and `loss`.

    Attributes:
        metric_names: the keys of `Loss.metrics`. Each is logged as its sum over its weight.
        shown: the metrics on the progress bar.
        prefetch_steps: how many steps' batches are drawn at once. `draw` sees weights up to that many steps old.
        max_steps_per_call: lower it where the host's batches are large.
        max_rows_on_cpu: the size of a microbatch on a CPU. By default it is as many rows as fit the cache.
        host_batch: optionally a method `(steps, rows)` that returns NumPy arrays of shape [steps, rows, ...].
            It is the short way to a `dataset`.
    """

    metric_names: tuple[str, ...] = ()
    shown: tuple[str, ...] = ("loss", "accuracy")
    prefetch_steps: int = 1
    max_steps_per_call: int = 2**31
    max_rows_on_cpu: int | None = None
    host_batch: Callable[..., Tree] | None = None

    def draw(self, inputs: BatchInputs) -> Batch:
        """Returns a batch, with a row axis in front of every array. It runs inside the compiled call."""
        raise NotImplementedError

    def loss(self, weights: Weights, batch: Batch, row_keys: jax.Array) -> Loss:
        """Returns the loss and the metrics, summed over the rows. `row_keys` are for dropout and the like."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> tuple[jax.Array | int, Sequence[LossFn]]:
        """Returns a loss for each width of batch, after the index of the one that fits this batch.

        Under `config.shard_weights` all devices take the highest index, so each loss must serve the earlier ones' rows.
        """
        return 0, [self.loss]

    def dataset(self, rows: range) -> "grain.MapDataset | None":
        """Returns a dataset whose element N is this host's `rows` of step N, or None if the devices need nothing."""
        read = self.host_batch
        if read is None:
            return None
        return all_steps().map(lambda step: take(read(range(step, step + 1), rows), 0))

    def constants(self) -> object:
        """Returns arrays that stay on every device, such as a small training set."""
        return ()

    def provenance(self) -> Json:
        """Says where the data came from. A run resumes only while `data_digest` and the `held_out` digests hold."""
        return {}

    def unused_keys(self) -> dict[str, str]:
        """Returns the config keys without effect, each with the reason, if it knows more than the config does."""
        return {}

    def flops_per_example(self) -> float | None:
        """Returns the mean cost of one example's gradient, if it can be counted."""
        return None

    def gathers(self, trainable_name: str) -> bool:
        """Returns whether the loss takes this array as a `Shard` under `config.shard_weights`, and not whole."""
        return False

    def advice(self, logged: Mapping[str, float | None]) -> str | None:
        """Returns a warning if a row of the log shows that training cannot work. A run gives each warning once."""
        return None
