"""Learning curves: a colour for each arm, and a line for each of its seeds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from maze_jax.experiments.comparison import Arm
from maze_jax.reporting.pictures import legend
from maze_jax.reporting.tables import printable

_CURVES = {"loss": "Training loss", "accuracy": "Training accuracy", "valid/accuracy": "Validation accuracy"}


def learning_curves(arms: Sequence[Arm]) -> Figure:
    """By step or, if the arms' batches differ, by examples seen."""
    by_examples = len({arm.settings["batch_size"] for arm in arms}) > 1
    figure = Figure(figsize=(13, max(3.8, 0.25 * len(arms))), dpi=100, layout="constrained")
    handles = {}
    for axes, (key, title) in zip(figure.subplots(1, len(_CURVES)), _CURVES.items(), strict=True):
        for number, arm in enumerate(arms):
            style = ["-", "--", ":", "-."][number // 10 % 4] + "o" * key.startswith("valid")
            for folder in arm.runs.values():
                rows = [
                    row for row in folder.metrics() if row.get(key) is not None and row["step"] <= arm.settings["steps"]
                ]
                steps, values = np.reshape([(row["step"], row[key]) for row in rows], (-1, 2)).T
                seen = steps * arm.settings["batch_size"] if by_examples else steps
                (handles[number],) = axes.plot(seen, values, style, color=f"C{number}", lw=1.2, ms=3, alpha=0.8)
        positive = all(np.all(np.asarray(line.get_ydata()) > 0) for line in axes.lines)
        axes.set(
            title=title,
            xlabel="Examples seen" if by_examples else "Step",
            yscale="log" if key == "loss" and positive else "linear",
        )
        axes.set_xlim(left=0)
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.3)
    legend(figure, list(handles.values()), [printable(arm.name)[:60] for arm in arms])
    return figure
