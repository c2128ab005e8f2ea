"""What training came to."""

from collections.abc import Sequence

import msgspec

from maze_jax.aliases import Json
from maze_jax.errors import InputError
from maze_jax.reporting.reports import Report, Scores, Section
from maze_jax.reporting.tables import printable, share
from maze_jax.training.run_folder import RunFolder
from maze_jax.training.task import Task


class Result(Report, frozen=True, kw_only=True):
    """A finished run. `valid` and `test` are the scores of the weights from `selected_step`.

    `ignored` lists the config keys that were set without effect. In JSON, the validation scores stand at the top.
    """

    NOT_IN_JSON = ("valid",)

    valid: Scores
    test: Scores
    steps: int
    selected_step: int
    parameters: int
    flops_per_example: float | None
    examples_per_second: float
    devices: str
    precision: str
    data: str | None
    workdir: str
    training_seconds: float | None = None
    test_digest: str | None = None
    ignored: Sequence[str] = ()
    note: str | None = None

    @classmethod
    def read(cls, stored: Json, task: Task, folder: RunFolder) -> "Result":
        """From what `result.json` holds."""
        provenance = folder.provenance()
        added = {"data": provenance.get("data"), "workdir": str(folder.path), "note": task.training_note(provenance)}
        try:
            valid, test = (msgspec.convert(each, task.scores_type) for each in (stored, stored.get("test")))
            return msgspec.convert(stored | added | {"valid": stored}, cls).replace(valid=valid, test=test)
        except msgspec.ValidationError as error:
            raise InputError(f"the result.json of {folder.path} is damaged: {error}") from None

    def to_dict(self) -> Json:
        return self.valid.to_dict() | super().to_dict()

    def blocks(self) -> list[Section]:
        speed = f"{self.examples_per_second:,.0f} examples a second on {self.devices}"
        summary = (
            f"Trained {self.parameters:,} parameters for {self.steps:,} steps, at {speed}.\n"
            f"Validation accuracy at step {self.selected_step:,}: {share(self.valid.accuracy, self.valid.interval)}"
        )
        return [summary, "Test:", *self.test.headline(), self.note, f"Run folder: {printable(self.workdir)}"]
