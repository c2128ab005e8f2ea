"""Learning curves: a style for each arm, and a line for each of its seeds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from maze_jax import plot_style
from maze_jax.aliases import Json
from maze_jax.config.models import ModelConfig
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.experiments.comparison import Arm
from maze_jax.reporting.pictures import legend
from maze_jax.reporting.tables import printable

_PANEL_INCHES = 1.5
_MARKERS_PER_LINE = 6
_BY_TASK = {
    "alphamaze_grpo": "GRPO's objective",
    "lm_memory": "nats an answer",
    "explorer": "nats a question",
    "ppo": "PPO's objective",
}
# A model that points at a cell has its loss spread over the answer's bytes, so these compare all world models.
_BYTE_LOSSES = ("valid/target_byte_nll", "valid/txt_byte_nll")
_ACCURACIES = {"Training accuracy": "accuracy", "Validation accuracy": "valid/accuracy"}
_EXPLORER_ACCURACIES = {"Training accuracy of sentences": "accuracy", "Validation RHAE70": "valid/rhae70"}
_PPO_ACCURACIES = {"Share of training games won": "wins", "Validation RHAE70": "valid/rhae70"}
_RATES = {*_ACCURACIES, *_EXPLORER_ACCURACIES, *_PPO_ACCURACIES}


def learning_curves(arms: Sequence[Arm]) -> Figure:
    """Draws them by step or, if the arms' batches differ, by examples seen. No panel mixes units."""
    by_examples = len({arm.settings["batch_size"] for arm in arms}) > 1
    logs = [[folder.metrics() for folder in arm.runs.values()] for arm in arms]
    panels = _panels(arms, logs)
    figure = plot_style.new_figure(_PANEL_INCHES * len(panels))
    for place, (title, keys) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(len(panels), 1, place)
        for number, key in keys.items():
            settings = arms[number].settings
            for log in logs[number]:
                logged = [row for row in log if row.get(key) is not None and row["step"] <= settings["steps"]]
                steps = np.array([row["step"] for row in logged])
                seen = steps * settings["batch_size"] if by_examples else steps
                spacing = max(1, len(logged) // _MARKERS_PER_LINE)
                axes.plot(seen, [row[key] for row in logged], **_style(number), markevery=spacing)
        _label(axes, title, "Examples seen" if by_examples else "Step")
    legend(figure, [Line2D([], [], **_style(number)) for number in range(len(arms))], [arm.name for arm in arms])
    return figure


def _panels(arms: Sequence[Arm], logs: Sequence[Sequence[Sequence[Json]]]) -> dict[str, dict[int, str]]:
    """Returns each panel's title, with the logged key that it draws for each arm that has a line there."""
    panels: dict[str, dict[int, str]] = {}
    for number, arm in enumerate(arms):
        unit = _loss_unit(next(iter(arm.runs.values())).config())
        panels.setdefault(f"Training loss ({unit})", {})[number] = "loss"
    for number, arm_logs in enumerate(logs):
        for key in _BYTE_LOSSES:
            if any(key in row for log in arm_logs for row in log):
                panels.setdefault("Validation loss (nats a byte)", {})[number] = key
    for number, arm in enumerate(arms):
        rates = {"explorer": _EXPLORER_ACCURACIES, "ppo": _PPO_ACCURACIES}.get(arm.settings["task"], _ACCURACIES)
        for title, key in rates.items():
            panels.setdefault(title, {})[number] = key
    return panels


def _loss_unit(config: Config) -> str:
    if not isinstance(config, WorldConfig):
        return _BY_TASK.get(config.task, "nats a token")
    # Of any other model only the code could tell, and a chart is no reason to run that.
    if config.has_own_model or type(config.model) is ModelConfig:
        return f"as {printable(config.model.name)} counts it"
    return "nats an answer" if config.readout == "pointer" else "nats a byte"


def _style(number: int) -> Json:
    return plot_style.line_style(number)._asdict()


def _label(axes: Axes, title: str, across: str) -> None:
    is_positive = all(np.all(np.asarray(line.get_ydata()) > 0) for line in axes.lines)
    axes.set_title(title, size=plot_style.TITLE_POINTS, pad=3, parse_math=False, wrap=True)
    axes.set(xlabel=across, yscale="linear" if title in _RATES or not is_positive else "log")
    if axes.get_yscale() == "log":  # The default writes powers of ten, whose exponents are too small to read.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter())
    axes.set_xlim(left=0)
    axes.locator_params("x", nbins=4)
    plot_style.style_chart(axes)
