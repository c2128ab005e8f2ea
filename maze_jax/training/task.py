"""What training, and the verbs on a stored run, ask of a task."""

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, Self

import jax
from flax import nnx

from maze_jax.aliases import Json
from maze_jax.config.loading import freeze
from maze_jax.config.registry import TASKS
from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.nn.spec import Parameters, Shapes
from maze_jax.reporting.reports import Prediction, Scores
from maze_jax.reporting.scene import Mistake
from maze_jax.runs.checkpoints import Arrays
from maze_jax.scoring.suite import SuiteReport
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.request import Request

HeldOut = Literal["valid", "test"]


class CodeProbe(Protocol):
    """Runs a user's own model, which `name` names, on a few inputs that can be stored."""

    name: str

    def inputs(self) -> Arrays: ...

    def outputs(self, weights: Weights, inputs: Arrays) -> Arrays: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """Data, a model and a score. Making one is cheap and reads no data, and its methods may be called in any order.

    A subclass needs `init`, `objective` and `evaluate`.

    Attributes:
        stored_assets: what `assets` gave when the run began.
        provenance: that of the run's `Objective`, if this is the task of a stored run.
    """

    config: Config
    stored_assets: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    provenance: Json | None = None

    def init(self, key: jax.Array) -> Weights:
        raise NotImplementedError

    def objective(self) -> Objective:
        """Reads and checks the training data."""
        raise NotImplementedError

    def evaluate(self, weights: Weights, split: HeldOut) -> Scores:
        """The best checkpoint has the highest `accuracy`, then the lowest `loss`."""
        raise NotImplementedError

    @property
    def scores_type(self) -> type[Scores]:
        """What `evaluate` gives, so that stored scores can be read back."""
        return Scores

    def resolved_config(self) -> Config:
        """The config as a run stores it, with all that only the model's code can settle."""
        return self.config

    @property
    def code_probe(self) -> CodeProbe | None:
        """If the model is a user's own: the means to tell that its code has changed."""
        return None

    def shapes(self) -> Shapes:
        """The shape of each of the model's weights, which stored ones must have."""
        return {}

    def assets(self) -> Mapping[str, bytes]:
        """Files that the run keeps, such as a tokenizer."""
        return {}

    @property
    def borrows_start(self) -> bool:
        """Whether `init` reads weights from elsewhere, which may change, so that the run must keep them."""
        return False

    def stored_start(self, frozen: Parameters) -> Weights | None:
        """The weights that the run began with, if the frozen ones hold them."""
        return None

    def training_note(self, provenance: Json) -> str | None:
        """What a reader must know before trusting the result of training."""
        return None

    def bind(self, weights: Weights) -> nnx.Module:
        raise self.refusal("Run.model")

    def score(self, weights: Weights, request: Request) -> Scores:
        request.allow(["split"], self.config.task)
        split = request.split or "test"
        return self.evaluate(weights, split).replace(split=split)

    def score_suite(self, weights: Weights, request: Request) -> SuiteReport:
        raise self.refusal("the suite")

    def predict(self, weights: Weights, request: Request) -> Sequence[Prediction]:
        raise self.refusal("predict")

    def mistakes(self, weights: Weights, most: int) -> Sequence[Mistake]:
        """The first wrong answers of the test split."""
        raise self.refusal("the gallery")

    def refusal(self, verb: str) -> InputError:
        return InputError(f"{verb} does not take a run of the {self.config.task} task")

    def with_data(self, **changes: object) -> Self:
        """The same task with other keys of `config.data`. None leaves a key as it is."""
        values = dataclasses.asdict(self.config)
        values["data"] |= {key: value for key, value in changes.items() if value is not None}
        return self if (config := freeze(values)) == self.config else dataclasses.replace(self, config=config)


def make_task(config: Config, stored_assets: Mapping[str, bytes] | None = None, provenance: Json | None = None) -> Task:
    return pkgutil.resolve_name(TASKS[config.task].task)(config, stored_assets or {}, provenance)
