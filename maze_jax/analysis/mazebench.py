"""MazeBench scores in words."""

from typing import Any

from maze_jax.analysis.tables import share, table


def describe_mazebench(scores: dict[str, Any]) -> str:
    header = ["Level", "Mazes", "Solved (95 % interval)", "Shortest", "No answer", "Hit a wall", "Ended elsewhere"]
    levels = scores["by_level"] | {"all": scores} | ({"all, before GRPO": scores["start"]} if "start" in scores else {})
    rows = [
        [
            name,
            f"{level['records']:,}",
            share(level["solved"], level["interval"]),
            share(level["shortest"]),
            *(f"{count:,}" for count in level["failures"].values()),
        ]
        for name, level in levels.items()
    ]
    text = table(header, rows)
    if "layouts" in scores:
        text += f"\n\nThe mazes have {scores['layouts']:,} distinct layouts."
    if gain := scores.get("gain"):
        text += (
            f" Gain over the start, paired: {share(gain['difference'], gain['interval'])}; "
            f"{gain['won']:,} mazes won, {gain['lost']:,} lost."
        )
    return text
