"""Finished runs compared over seeds. An arm is the runs that differ in nothing but the seed."""

import dataclasses
import operator
from collections.abc import Collection, Sequence
from typing import ClassVar

import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.fields import flatten
from maze_jax.config.players import PLAYER_METRIC, PLAYER_TASKS, SCORED_ON
from maze_jax.config.resuming import defining_keys
from maze_jax.errors import InputError
from maze_jax.reporting.reports import Report
from maze_jax.reporting.tables import share
from maze_jax.runs.model_file import RunStore
from maze_jax.scoring.intervals import student
from maze_jax.training.result import has_test_split

_NOT_COMPARED = ("seed", "log_every", "data.root")
# Of the data's keys, these belong to a model, to its speed, or to what it learns beside the task that is scored. Arms
# that differ only here have the same problem.
_MODEL_DATA_KEYS = (
    "data.length_groups",
    "data.reveal_map",
    "data.walks_per_question",
    "data.questions",
    "data.varied_wordings",
)


class Paired(Report, frozen=True, kw_only=True):
    """An arm's mean accuracy over seeds, and its difference from another's on `pairs` shared seeds."""

    HEADER: ClassVar = ("Seeds", "Accuracy (mean ± sd)", "Paired difference (95 % interval)", "Against")

    name: str
    seeds: int
    mean: float
    deviation: float | None
    against: str | None
    pairs: int
    difference: float | None
    difference_low: float | None
    difference_high: float | None

    def cells(self) -> list[str]:
        interval = [bound for bound in (self.difference_low, self.difference_high) if bound is not None]
        return [
            str(self.seeds),
            share(self.mean) + ("" if self.deviation is None else f" ± {self.deviation:.4f}"),
            "-" if self.difference is None else share(self.difference, interval),
            self.against or "-",
        ]


class ArmScores(Paired, frozen=True, kw_only=True):
    split: str
    metric: str = "accuracy"
    parameters: int
    flops_per_example: float | None
    updates: int
    batch_size: int
    training_minutes: float | None


class WhereWrong(Paired, frozen=True, kw_only=True):
    """An arm's scores on the `records` that a trivial predictor gets wrong."""

    predictor: str
    records: int


@dataclasses.dataclass
class Arm:
    name: str
    settings: Json
    split: str
    runs: dict[int, RunStore] = dataclasses.field(default_factory=dict)

    @property
    def problem(self) -> list[object]:
        """What the arm is scored on. Arms are paired only if this is equal."""
        if self.settings["task"] in PLAYER_TASKS:
            return [self.split, *(self.settings[f"data.{key}"] for key in SCORED_ON)]
        keys = (key for key in self.settings if key.startswith("data.") and key not in _MODEL_DATA_KEYS)
        return [self.settings["task"], self.split, *(self.settings[key] for key in keys)]

    def scores(self, predictor: str | None = None) -> dict[int, Json]:
        """Returns each seed's scores: on all records, or where a trivial predictor is wrong, if it ever is."""
        read = scores_on_test if self.split == "test" else operator.methodcaller("result")
        scores: dict[int, Json] = {seed: read(folder) or {} for seed, folder in sorted(self.runs.items())}
        if predictor is None:
            return scores
        return {
            seed: x["where_wrong"][predictor] for seed, x in scores.items() if predictor in x.get("where_wrong", ())
        }


def find_arms(folders: Sequence[RunStore], split: str | None = None, distinct: Collection[str] = ()) -> list[Arm]:
    """Groups finished runs into arms, each named by its config and the settings that part it from its namesakes.

    The keys in `distinct` part arms even if they change no result. Without a `split`, test scores count, except
    in the paper's presets: their figures are on validation files, which choose nothing there. An arm without test
    records is on validation whatever the `split`.
    """
    arms: dict[str, Arm] = {}
    results = {}
    for folder in folders:
        result = folder.current_result()
        if result:
            results[folder] = result
    for folder, result in results.items():
        config = folder.config()
        digest = folder.provenance().get("data_digest")
        tests = result.get("test_digest")
        if tests:
            # Older runs have no such digest, so it parts runs only where one set of files has had several.
            twins = (other for each, other in results.items() if _test_files(each) == _test_files(folder))
            if any(twin.get("test_digest", tests) != tests for twin in twins):
                digest = f"{digest}, {tests}"
        settings = {key: value for key, value in defining_keys(config).items() if key not in _NOT_COMPARED}
        settings |= {"steps": min(config.steps, result["steps"]), "data.digest": digest}
        settings |= {key: value for key, value in flatten(dataclasses.asdict(config)) if key in distinct}
        wanted = split or ("valid" if settings.get("paper_run") else "test")
        scored_on = "test" if wanted == "test" and scores_on_test(folder) else "validation"
        arm = arms.setdefault(repr((settings, scored_on)), Arm(config.name, settings, scored_on))
        counted = arm.runs.setdefault(config.seed, folder)
        if counted.path != folder.path:
            logging.warning(
                "%s repeats the run %s, seed and all, and is left out of the means.", folder.path, counted.path
            )

    def full_name(arm: Arm) -> str:
        namesakes = [other.settings for other in arms.values() if other.name == arm.name]
        keys = [key for key in arm.settings if any(_parts(key, arm.settings, other) for other in namesakes)]
        return " ".join(
            [arm.name, *(f"{key}={arm.settings[key]}" for key in keys if key != "data.digest" or len(keys) == 1)]
        )

    return [dataclasses.replace(arm, name=full_name(arm)) for arm in arms.values()]


def scores_on_test(folder: RunStore) -> Json | None:
    """Returns a finished run's test scores, unless it has no test records apart from its validation records."""
    return (folder.current_result() or {}).get("test") if has_test_split(folder.provenance()) else None


def _test_files(folder: RunStore) -> object:
    return folder.description()["config"].get("data", {}).get("test_files")


def compare(arms: Sequence[Arm], against: str | None = None) -> list[ArmScores]:
    """Pairs each arm by seed with the first on the same problem or, with `against`, the first of that name."""

    def row(arm: Arm) -> ArmScores:
        results = [folder.result() or {} for folder in arm.runs.values()]
        seconds = [result["training_seconds"] for result in results if "training_seconds" in result]
        return ArmScores(
            **_paired(arm, _baseline(arm, arms, against)).to_dict(),
            split=arm.split,
            metric=PLAYER_METRIC if arm.settings["task"] in PLAYER_TASKS else "accuracy",
            parameters=results[0]["parameters"],
            flops_per_example=results[0].get("flops_per_example"),
            updates=results[0]["steps"],
            batch_size=arm.settings["batch_size"],
            training_minutes=float(np.mean(seconds)) / 60 if seconds else None,
        )

    return list(map(row, arms))


def compare_whole_traces(arms: Sequence[Arm], against: str | None = None) -> list[Paired]:
    """Compares the arms that predict sentences on the share of traces in which every sentence is right."""
    on_traces = [arm for arm in arms if arm.settings["task"] == "text"]
    return [_paired(arm, _baseline(arm, arms, against), metric="trace_accuracy") for arm in on_traces]


def compare_where_wrong(arms: Sequence[Arm], against: str | None = None) -> list[WhereWrong]:
    """Compares the arms that have a partner on the records that each trivial predictor gets wrong."""
    pairs = [(arm, _baseline(arm, arms, against)) for arm in arms]
    has_partner = {id(each) for arm, baseline in pairs if arm is not baseline for each in (arm, baseline)}
    predictors = dict.fromkeys(name for arm in arms for x in arm.scores().values() for name in x.get("where_wrong", ()))
    rows = []
    for predictor in predictors:
        for arm, baseline in pairs:
            if id(arm) not in has_partner:
                continue
            scores = next(iter(arm.scores(predictor).values()), None)
            if scores:
                records = scores.get("records") or scores["steps"]
                paired = _paired(arm, baseline, predictor)
                rows.append(WhereWrong(**paired.to_dict(), predictor=predictor, records=records))
    return rows


def _baseline(arm: Arm, arms: Sequence[Arm], against: str | None) -> Arm:
    candidates = [other for other in arms if against in (None, other.name, other.name.split(" ")[0])]
    if against and not candidates:
        raise InputError(
            f"--against: no finished run is named {against!r}; there are {', '.join(a.name for a in arms)}"
        )
    return next((other for other in candidates if other.problem == arm.problem), arm)


def _paired(arm: Arm, baseline: Arm, predictor: str | None = None, metric: str = "accuracy") -> Paired:
    ours = {seed: scores[metric] for seed, scores in arm.scores(predictor).items()}
    theirs = {seed: scores[metric] for seed, scores in baseline.scores(predictor).items()}
    differences = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs and baseline is not arm])
    low, high = student(differences) if len(differences) > 1 else (None, None)
    return Paired(
        name=arm.name,
        seeds=len(arm.runs),
        mean=float(np.mean(list(ours.values()))),
        deviation=float(np.std(list(ours.values()), ddof=1)) if len(ours) > 1 else None,
        against=baseline.name if len(differences) else None,
        pairs=len(differences),
        difference=float(differences.mean()) if len(differences) else None,
        difference_low=low,
        difference_high=high,
    )


def _parts(key: str, settings: Json, other: Json) -> bool:
    """Returns whether a key tells two arms apart. One that another model lacks adds nothing to the model's name."""
    name = key.partition(".")[0] + ".name"
    if key not in other and settings.get(name) != other.get(name):
        return False
    return settings[key] != other.get(key)
