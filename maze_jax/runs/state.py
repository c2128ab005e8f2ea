"""What a run folder held when it was read, and whether a config may continue it."""

import dataclasses
import enum
import functools
from collections.abc import Mapping, Sequence

from absl import logging
from etils import epath

from maze_jax.aliases import Json
from maze_jax.config.loading import freeze
from maze_jax.config.models import upgrade_model_keys
from maze_jax.config.resuming import differences
from maze_jax.config.schema import Config
from maze_jax.devices import cluster
from maze_jax.errors import InputError, about
from maze_jax.runs import ownership
from maze_jax.runs.inputs import RunInputs


class Stage(enum.Enum):
    """Where a folder stands, for a command that asks for some number of steps."""

    NEW = "It holds no run."
    UNSAVED = "Its run ended before the first checkpoint, so any other may take its place."
    UNFINISHED = "It has a checkpoint to go on from."
    FINISHED = "It has the result for these steps."
    EXTENSION_DROPPED = "It has the result for these steps, and an unfinished extension to more."
    LOST = "It finished, but the checkpoint is gone."


@dataclasses.dataclass(frozen=True)
class RunState:
    """A snapshot of a folder. Nothing here reads that folder again.

    Attributes:
        description: the upgraded contents of `run.json`. It is empty if the folder holds no run.
        assets: the files that the run keeps, such as a tokenizer.
        result: the contents of `result.json`. While a run is extended, these are the scores of its earlier end.
        saved_steps: the steps of the whole checkpoints, newest first.
    """

    path: epath.Path
    description: Json = dataclasses.field(default_factory=dict)
    assets: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    result: Json | None = None
    saved_steps: Sequence[int] = ()

    @functools.cached_property
    def config(self) -> Config:
        with about(self.path / "run.json"):
            return freeze(self.description["config"])

    @property
    def provenance(self) -> Json:
        return self.description["facts"]

    @property
    def holds_work(self) -> bool:
        return bool(self.result or self.saved_steps)

    @property
    def current_result(self) -> Json | None:
        """The result, unless an extension has saved newer weights."""
        if not self.result or self.result["steps"] >= self.config.steps:
            return self.result
        return self.result if max(self.saved_steps, default=None) == self.result["steps"] else None

    @property
    def inputs(self) -> RunInputs:
        return RunInputs.of(self.config, self.provenance, self.assets, str(self.description.get("began_in", "")))

    def stage(self, config: Config) -> Stage:
        if not self.description:
            return Stage.NEW
        if not self.holds_work:
            return Stage.UNSAVED
        if not self.has_result_for(config):
            return Stage.UNFINISHED if self.saved_steps else Stage.LOST
        if config.steps not in self.saved_steps:
            return Stage.LOST
        return Stage.FINISHED if self.config.steps == config.steps else Stage.EXTENSION_DROPPED

    def has_result_for(self, config: Config) -> bool:
        return self.result is not None and self.result["steps"] == config.steps

    def check_config(self, config: Config) -> None:
        """Refuses a folder that holds anything but this run, or an earlier part of it."""
        if self.description and "imported_from" in self.provenance:
            raise InputError(f"{self.path} holds an imported model, which cannot be trained further")
        if not self.holds_work:
            return
        # A finished run's steps stay good while an extension is unfinished.
        steps = config.steps if self.has_result_for(config) else max(self.config.steps, *self.saved_steps, 0)
        changes = differences(dataclasses.replace(self.config, steps=steps), config)
        if changes:
            raise InputError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. Choose another --workdir"
            )

    def check_data(self, provenance: Json) -> None:
        """Refuses to go on with other data than the run began with."""
        if not self.holds_work:
            return
        if self.provenance.get("data_digest") != provenance.get("data_digest"):
            raise InputError(
                f"{self.path} holds a run on other data: its files or the generator changed. Choose another --workdir"
            )
        if "held_out" in self.provenance and digest_of_tests(self.provenance) != digest_of_tests(provenance):
            raise InputError(
                f"{self.path} holds a run on other data: its test files changed. Score them with `eval --data`, "
                "or choose another --workdir"
            )
        valid_digest = digest_of_split(self.provenance, "valid")
        if valid_digest and valid_digest != digest_of_split(provenance, "valid"):
            raise InputError(
                f"{self.path} holds a run on other data: its validation files changed. Choose another --workdir"
            )
        if self.result and digest_of_tests(provenance) and "test_digest" not in self.result:
            logging.warning("%s kept no digest of its test files: the score is of them as they were then.", self.path)

    def check_code(self, *, trust_code: bool = False) -> None:
        """Refuses a run that names code, unless this user trained it here with that code, or trusts it."""
        names = self.config.user_code(self.assets)
        if not names:
            return
        doubt = cluster.on_leader(lambda: ownership.doubt(self.path, self.description.get("id"), names))
        if not doubt:
            return
        code = ", ".join(map(ownership.describe, names))
        if not (trust_code or ownership.is_code_trusted()):
            raise InputError(
                f"{self.path} would run the code of {code}, but {doubt}. "
                "Read the code and, if you trust it, add --trust_code (in Python, trust_code=True)"
            )
        logging.warning("Running the code of %s.", code)


def upgrade(description: Json) -> Json:
    """Returns the contents of a `run.json` of any release as today's code reads them. Every migration is here."""
    # `assets` is written last, so a run that was killed as it began lacks the key.
    description = {"config": {}, "facts": {}, "assets": []} | description
    if isinstance(description["config"], dict):  # If not, the caller reports the damage.
        description["config"] = upgrade_model_keys(description["config"])
    return description


def digest_of_tests(provenance: Json) -> str | None:
    return digest_of_split(provenance, "test")


def digest_of_split(provenance: Json, split: str) -> str | None:
    try:
        return provenance["held_out"][split]["digest"]
    except (KeyError, TypeError):
        return None
