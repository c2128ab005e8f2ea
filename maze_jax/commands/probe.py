"""The `probe` verb."""

import argparse

from maze_jax.analysis.probes import FACTS, probe
from maze_jax.analysis.tables import table
from maze_jax.commands.output import show
from maze_jax.commands.runs import generating_task, open_run
from maze_jax.env.splits import Split
from maze_jax.training.weights import first_weights

_LEGEND = (
    "Each entry is the run's model, and in brackets the same model before training. Probes are fitted on training "
    "layouts and scored on {count:,} walks on test layouts. Position is accuracy; the others are balanced accuracy, "
    "where chance is 0.5. A dash marks a fact that is too rare to score."
)


def run(arguments: argparse.Namespace) -> int:
    stored = open_run(arguments)
    task = generating_task(stored, arguments)
    train, test = (task.longest_walks(split) for split in (Split.TRAIN, Split.TEST))
    trained, untrained = probe(task.predictor, [stored.weights.trainable, first_weights(task).trainable], train, test)
    frames = [
        {"frame": index, "trained": ours, "untrained": control}
        for index, (ours, control) in enumerate(zip(trained, untrained, strict=True))
    ]
    rows = [
        [str(index), *("-" if ours[fact] is None else f"{ours[fact]:.3f} ({control[fact]:.3f})" for fact in FACTS)]
        for index, (ours, control) in enumerate(zip(trained, untrained, strict=True))
    ]
    text = table(["Actions taken", *map(str.capitalize, FACTS)], rows) + "\n\n" + _LEGEND.format(count=len(test.length))
    show(arguments, {"records": len(test.length), "step": stored.step, "frames": frames}, text)
    return 0
