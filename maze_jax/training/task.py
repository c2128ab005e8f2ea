"""What training, and the verbs on a stored run, ask of a task."""

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, Protocol, TypeVar

import jax
from flax import nnx

from maze_jax.aliases import Json
from maze_jax.config.options import EvalOptions
from maze_jax.config.options import HeldOut as HeldOut
from maze_jax.config.registry import TASKS
from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.io.reader import Source
from maze_jax.nn.spec import Parameters, Shapes
from maze_jax.reporting.reports import Prediction, Scores
from maze_jax.reporting.scene import Mistake
from maze_jax.runs.checkpoints import Arrays
from maze_jax.scoring.suite import SuiteReport
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.step import Learner

Options = TypeVar("Options", bound=EvalOptions)


class CodeProbe(Protocol):
    """Runs a user's own model, which `name` names, on a few inputs that can be stored."""

    name: str

    def inputs(self) -> Arrays: ...

    def outputs(self, weights: Weights, inputs: Arrays) -> Arrays: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Task(Generic[Options]):
    """Data, a model and a score. Making one is cheap and reads no data, and its methods may be called in any order.

    A subclass needs `init`, `objective` and `evaluate`. `Options` is the class of its evaluation options, which its
    entry in config/registry.py names.

    Attributes:
        stored_assets: what `assets` gave when the run began.
        provenance: that of the run's `Objective`, if this is the task of a stored run.
    """

    # False where the weights need more than the config, such as a pretrained model's files.
    EXPORTS_ONE_FILE: ClassVar[bool] = True

    config: Config
    stored_assets: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    provenance: Json | None = None

    def init(self, key: jax.Array) -> Weights:
        """Returns the weights that training starts from."""
        raise NotImplementedError

    def objective(self) -> Objective:
        """Reads and checks the training data, and returns the batches and the loss to train with."""
        raise NotImplementedError

    def evaluate(self, weights: Weights, split: HeldOut) -> Scores:
        """Scores a held-out split. The best checkpoint has the highest `accuracy`, then the lowest `loss`."""
        raise NotImplementedError

    @property
    def scores_type(self) -> type[Scores]:
        """The class that `evaluate` returns, by which stored scores are read back."""
        return Scores

    def learner(self, objective: Objective, frozen: Parameters) -> Learner:
        """Returns what takes the steps. A task whose step is not one update on one batch has a learner of its own."""
        return Learner(self.config, objective, frozen)

    def resolved_config(self) -> Config:
        """Returns the config as a run stores it, with all that only the model's code can settle."""
        return self.config

    @property
    def code_probe(self) -> CodeProbe | None:
        """For a user's own model, the means to tell that its code has changed."""
        return None

    def shapes(self) -> Shapes:
        """Returns the shape of each of the model's weights, which stored ones must have."""
        return {}

    def assets(self) -> Mapping[str, bytes]:
        """Returns the files that the run keeps, such as a tokenizer."""
        return {}

    @property
    def borrows_start(self) -> bool:
        """Whether `init` reads weights from elsewhere, which may change, so that the run must keep them."""
        return False

    def stored_start(self, frozen: Parameters) -> Weights | None:
        """Returns the weights that the run began with, if the frozen ones hold them."""
        return None

    def training_note(self, provenance: Json) -> str | None:
        """Returns what a reader must know before trusting the result of training."""
        return None

    def bind(self, weights: Weights) -> nnx.Module:
        """Returns the Flax module with these weights."""
        raise self.refusal("Run.model")

    def score(self, weights: Weights, options: Options) -> Scores:
        """Scores the records that the options ask for, for `eval`."""
        split = options.split or "test"
        return self.evaluate(weights, split).replace(split=split)

    def score_suite(self, weights: Weights, options: Options) -> SuiteReport:
        """Scores each set of the fixed suite, for `eval --suite`."""
        raise self.refusal("the suite")

    def predict(self, weights: Weights, sources: Sequence[Source], options: Options) -> Sequence[Prediction]:
        """Returns an answer to each record, in order. The records may lack their targets."""
        raise self.refusal("predict")

    def mistakes(self, weights: Weights, most: int) -> Sequence[Mistake]:
        """Returns the first wrong answers of the test split."""
        raise self.refusal("the gallery")

    def refusal(self, verb: str) -> InputError:
        return InputError(f"{verb} does not take a run of the {self.config.task} task")


def make_task(config: Config, stored_assets: Mapping[str, bytes] | None = None, provenance: Json | None = None) -> Task:
    return pkgutil.resolve_name(TASKS[config.task].task)(config, stored_assets or {}, provenance)
