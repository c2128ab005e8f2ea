"""Many runs as one report."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from etils import epath
from matplotlib.figure import Figure

from maze_jax.errors import InputError
from maze_jax.experiments.by_size import accuracy_by_size
from maze_jax.experiments.comparison import (
    Arm,
    ArmScores,
    Paired,
    WhereWrong,
    compare,
    compare_where_wrong,
    compare_whole_traces,
    find_arms,
    scores_on_test,
)
from maze_jax.experiments.curves import learning_curves
from maze_jax.experiments.page import report_page
from maze_jax.experiments.published import RunSummary, describe_run, run_tables
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table, as_csv, share, spaced
from maze_jax.runs.model_file import RunStore, find_run

_CSV_COLUMNS = """name split seeds parameters flops_per_example updates batch_size mean deviation against pairs
    difference difference_low difference_high training_minutes"""


class Choice(Report, frozen=True, kw_only=True):
    """The values that a sweep found best on validation, with their means over seeds. `test` may be None."""

    name: str
    values: dict[str, object]
    validation: float
    test: float | None
    test_deviation: float | None
    workdirs: list[str]


class Comparison(Report, frozen=True, kw_only=True):
    """Runs side by side. `comparison` has a row for each arm: the runs that differ in nothing but the seed.

    Arms that predict sentences are also compared on `whole_traces`. A sweep adds its `failures`, each run's `ignored`
    keys and, if it varied keys, what it has `chosen`.
    """

    NOT_IN_JSON = ("arms", "plot", "hides_test")

    runs: list[RunSummary]
    comparison: list[ArmScores]
    where_wrong: list[WhereWrong]
    arms: list[Arm]
    whole_traces: list[Paired] | None = None
    hides_test: bool = False
    curves: Mapping[str, object] | None = None
    plot: Figure | None = None
    failures: dict[str, str] | None = None
    ignored: dict[str, Sequence[str]] | None = None
    chosen: list[Choice] | None = None

    def blocks(self) -> list[Section]:
        return list(self.tables())

    def tables(self) -> list[Table]:
        """Returns the tables that have any rows."""
        splits = {row.split for row in self.comparison}
        metric = " or ".join(dict.fromkeys(row.metric for row in self.comparison)) or "accuracy"
        title = f"{metric} over seeds" if len(splits) != 1 else f"{min(splits)} {metric} over seeds"
        title = title[0].upper() + title[1:]
        arms = [
            [
                f"{row.name} ({row.split})" if len(splits) > 1 else row.name,
                f"{row.parameters:,}",
                f"{row.flops_per_example / 1e6:,.1f}" if row.flops_per_example else "-",
                f"{row.updates:,} x {row.batch_size:,}",
                "-" if row.training_minutes is None else f"{row.training_minutes:,.1f}",
                *row.cells(),
            ]
            for row in self.comparison
        ]
        traces = [[row.name, *row.cells()] for row in self.whole_traces or ()]
        hard = [[spaced(row.predictor), f"{row.records:,}", row.name, *row.cells()] for row in self.where_wrong]
        chosen = [
            [each.name, share(each.validation), "-" if each.test is None else share(each.test)]
            for each in self.chosen or ()
        ]
        header = ["Runs", "Parameters", "MFLOPs an example", "Updates x batch", "Training minutes", *Paired.HEADER]
        tables = [
            Table(header, arms, title),
            Table(["Runs", *Paired.HEADER], traces, "Whole traces right"),
            Table(["Predictor", "Answers", "Runs", *Paired.HEADER], hard, "Where a trivial predictor is wrong"),
            *run_tables(self.runs),
            Table(["Runs", "Validation", "Test"], chosen, "Chosen on validation"),
        ]
        return [table for table in tables if table.rows]

    def csv(self) -> str:
        """Returns the rows of `comparison`."""
        if not self.comparison:
            raise InputError("--format=csv needs a finished run")
        return as_csv(
            _CSV_COLUMNS.split(), [[getattr(row, x) for x in _CSV_COLUMNS.split()] for row in self.comparison]
        )

    def latex(self) -> str:
        """Returns the tables, each as a `tabular`."""
        return "\n\n".join(map(Table.latex, self.tables()))

    def learning_curves(self) -> Figure:
        """Returns loss and accuracy for each finished run: by step or, if the batches differ, by examples seen."""
        if not self.arms:
            raise InputError("--curves needs a finished run")
        return learning_curves(self.arms)

    def accuracy_by_size(self) -> Figure:
        """Returns accuracy against the size of the generated training set, for runs that differ in `data.size`."""
        return accuracy_by_size(self.arms)

    def page(self, *, trust_code: bool = False) -> str:
        """Returns one HTML page, with the tables, the learning curves and some wrong predictions.

        Args:
            trust_code: import the code that a run names, even if you did not train it.
        """
        return report_page(self.tables(), self.arms, self.plot, hides_test=self.hides_test, trust_code=trust_code)


def compare_runs(
    folders: Sequence[RunStore], against: str | None = None, split: str | None = None, distinct: Collection[str] = ()
) -> Comparison:
    """Compares runs. On the validation split, the report holds no test score."""
    arms = find_arms(folders, split, distinct)
    runs = list(map(describe_run, folders))
    return Comparison(
        runs=[run.replace(test=None) for run in runs] if split == "valid" else runs,
        comparison=compare(arms, against),
        where_wrong=compare_where_wrong(arms, against),
        whole_traces=compare_whole_traces(arms, against) or None,
        arms=arms,
        hides_test=split == "valid",
    )


def choose(arms: Sequence[Arm], keys: Iterable[str]) -> Choice:
    """Returns the best of arms that are scored on validation. Only its test scores are read."""

    def accuracies(arm: Arm) -> list[float]:
        return [scores["accuracy"] for scores in arm.scores().values()]

    def rank(arm: Arm) -> tuple[int, float, float]:
        """An arm that diverged on a seed has fewer runs, and loses."""
        losses = [scores.get("loss") or 0.0 for scores in arm.scores().values()]
        return len(arm.runs), float(np.mean(accuracies(arm))), -float(np.mean(losses))

    best = max(arms, key=rank)
    tests = [scores["accuracy"] for scores in map(scores_on_test, best.runs.values()) if scores]
    return Choice(
        name=best.name,
        values={key: best.settings.get(key) for key in keys},
        validation=rank(best)[1],
        test=float(np.mean(tests)) if tests else None,
        test_deviation=float(np.std(tests, ddof=1)) if len(tests) > 1 else None,
        workdirs=[str(folder.path) for folder in best.runs.values()],
    )


def runs_under(path: epath.Path, depth: int = 3) -> list[RunStore]:
    """Returns the runs in order of their folders' names."""
    store = find_run(path)
    if store.exists():
        return [store]
    entries = sorted(path.iterdir()) if depth and path.is_dir() else []
    return [run for entry in entries if entry.is_dir() for run in runs_under(entry, depth - 1)]
