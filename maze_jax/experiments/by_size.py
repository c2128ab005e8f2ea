"""Data efficiency: accuracy against the size of the generated training set."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from maze_jax import plot_style
from maze_jax.errors import InputError
from maze_jax.experiments.comparison import Arm
from maze_jax.reporting.pictures import legend

_HEIGHT_INCHES = 2.0
_FRESH_GAP = 10  # The endless stream stands this many times to the right of the largest set.
_SIZE_IN_A_NAME = re.compile(r" data\.size=[0-9]+")


def accuracy_by_size(arms: Sequence[Arm]) -> Figure:
    """Draws a line through the means of the arms that differ only in `data.size`, and a dot for each seed."""
    lines: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for arm in filter(_trains_on_generated_records, arms):
        name = _SIZE_IN_A_NAME.sub("", arm.name)
        lines[name][arm.settings["data.size"]] = [scores["accuracy"] for scores in arm.scores().values()]
    sizes = {size for line in lines.values() for size in line}
    if len(sizes) < 2:
        raise InputError("--by_size needs finished runs on generated sets of at least two sizes, as --sizes gives")
    places = {size: size or _FRESH_GAP * max(sizes) for size in sizes}

    figure = plot_style.new_figure(_HEIGHT_INCHES)
    axes = figure.add_subplot()
    handles = []
    for number, line in enumerate(lines.values()):
        style = plot_style.line_style(number)
        ordered = sorted(line, key=places.__getitem__)
        means = [np.mean(line[size]) for size in ordered]
        handles += axes.plot([places[size] for size in ordered], means, **style._asdict())
        for size, accuracies in line.items():
            axes.scatter([places[size]] * len(accuracies), accuracies, s=2, color=style.color, linewidths=0)

    splits = " or ".join(sorted({arm.split for arm in arms}))
    axes.set(xscale="log", xlabel="Training records, each with a newly drawn maze", ylabel=f"Accuracy ({splits})")
    axes.set_xticks(list(places.values()), [f"{size:,}" if size else "Fresh" for size in places])
    axes.minorticks_off()
    plot_style.style_chart(axes)
    legend(figure, handles, list(lines))
    return figure


def _trains_on_generated_records(arm: Arm) -> bool:
    origin = next(iter(arm.runs.values())).provenance().get("data")
    return "data.size" in arm.settings and origin in ("generated", "stream")
