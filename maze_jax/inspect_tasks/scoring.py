"""What the tasks share: finding the answer in a model's output, and means whose intervals are over layouts."""

import math
import re

import numpy as np
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Metric, SampleScore, metric

from maze_jax.scoring.intervals import mean_interval

_CUT_OFF = ("max_tokens", "model_length")


def final_text(output: ModelOutput) -> str:
    """Returns what a model said after its reasoning. A reply that was cut off has no answer."""
    if not output.choices or output.stop_reason in _CUT_OFF:
        return ""
    text = output.completion.rpartition("</think>")[2]
    return "" if "<think>" in text else text


def last_tagged(tag: str, text: str) -> str | None:
    """Returns the content of the last block with this tag."""
    blocks = re.findall(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", text, re.IGNORECASE | re.DOTALL)
    return blocks[-1].strip() if blocks else None


def layout_name(label: np.integer) -> str:
    """Returns a layout's label as text, since a log's viewer would round 64 bits."""
    return f"{label:016x}"


@metric
def mean_over_layouts(key: str, *, scale: float = 1, weight: str | None = None, by: str | None = None) -> Metric:
    """Returns the mean of one value of the scores, with its 95 % interval if the samples have enough layouts.

    Args:
        key: of the value, which lies between 0 and `scale`.
        scale: the largest value.
        weight: the key, in a sample's metadata, of how much it counts.
        by: the key, in a sample's metadata, of its group. Each group also gets a mean.
    """

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        if not scores:  # Inspect asks for the names of the results in this way.
            return {key: math.nan}
        metadata = [each.sample_metadata or {} for each in scores]
        values = np.array([each.score.as_dict()[key] for each in scores], float)
        weights = np.array([each[weight] if weight else 1 for each in metadata])
        results = {key: float(np.average(values, weights=weights))}
        interval = mean_interval(values / scale, [each["layout"] for each in metadata], weights)
        if interval:
            results[f"{key}_low"] = scale * interval[0]
            results[f"{key}_high"] = scale * interval[1]
        if by:
            groups = np.array([each[by] for each in metadata])
            for group in np.unique(groups):
                results[f"{key}_{group}"] = float(np.average(values, weights=weights * (groups == group)))
        return results

    return compute


@metric
def mean_of(key: str) -> Metric:
    """Returns the mean of one value of the scores."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        values = np.array([each.score.as_dict()[key] for each in scores], float)
        return {key: float(values.mean()) if scores else math.nan}

    return compute
