"""What training came to."""

from collections.abc import Sequence

import msgspec

from maze_jax.aliases import Json
from maze_jax.errors import InputError
from maze_jax.reporting.reports import Report, Scores, Section
from maze_jax.reporting.tables import printable, share
from maze_jax.runs.state import RunState, digest_of_tests
from maze_jax.training.task import HeldOut, Task


class Result(Report, frozen=True, kw_only=True):
    """A finished run. `valid` and `test` are the scores of the weights from `selected_step`.

    `test` is None if the run has no test records apart from its validation records. `ignored` lists the config keys
    that were set without effect. In JSON, the validation scores stand at the top, with `"split": "valid"`.
    """

    NOT_IN_JSON = ("valid",)

    valid: Scores
    test: Scores | None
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
    def read(cls, state: RunState, task: Task) -> "Result | None":
        """Returns the result of a run, if it has finished."""
        stored = state.current_result
        if stored is None:
            return None
        provenance = state.provenance
        added = {"data": provenance.get("data"), "workdir": str(state.path), "note": task.training_note(provenance)}
        try:
            valid = msgspec.convert(stored, task.scores_type).replace(split="valid")
            test = None
            if has_test_split(provenance):
                test = msgspec.convert(stored.get("test"), task.scores_type).replace(split="test")
            result = msgspec.convert(stored | added | {"valid": stored, "test": None}, cls)
            return result.replace(valid=valid, test=test)
        except msgspec.ValidationError as error:
            raise InputError(f"the result.json of {state.path} is damaged: {error}") from None

    def to_dict(self) -> Json:
        return self.valid.to_dict() | super().to_dict()

    def blocks(self) -> list[Section]:
        speed = f"{self.examples_per_second:,.0f} examples a second on {self.devices}"
        summary = (
            f"Trained {self.parameters:,} parameters for {self.steps:,} steps, at {speed}.\n"
            f"Validation {self.valid.METRIC} at step {self.selected_step:,}: "
            f"{share(self.valid.accuracy, self.valid.interval)}"
        )
        test: list[Section] = ["The run has no test records, and so no test score."]
        if self.test:
            test = ["Test:", *self.test.headline()]
        return [summary, self.valid.seen_text(), *test, self.note, f"Run folder: {printable(self.workdir)}"]


def has_test_split(provenance: Json) -> bool:
    """Returns False if a run's test files hold its validation records, which chose its checkpoint."""
    digest = digest_of_tests(provenance)
    if digest is None:
        return True
    valid = provenance["held_out"].get("valid")
    return not isinstance(valid, dict) or valid.get("digest") != digest


def split_to_score(asked: HeldOut | None, provenance: Json | None) -> HeldOut:
    """Returns the split that was asked for. The default is the test split or, in a run without one, validation."""
    if has_test_split(provenance or {}):
        return asked or "test"
    if asked == "test":
        raise InputError(
            "the run has no test records apart from its validation records: "
            "score those with --split=valid, or name others with --data"
        )
    return "valid"
