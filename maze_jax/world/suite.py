"""The suite's sets of walks."""

from maze_jax.config.families import Family
from maze_jax.env.splits import Split
from maze_jax.scoring.suite import RECORDS, SuiteSet, verified_sets
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.jsonl import record_lines
from maze_jax.world.data.sources import generated_datasets

_WALKS = {
    "3x3-keys-4step": "in distribution",
    "4x4-keys-4step": "in distribution",
    "3x4-rivers-1step": "in distribution",
    "3x4-rivers-4step": "in distribution",
    "4x4-keys-32step": "longer walks",
    "3x4-rivers-32step": "longer walks",
    "8x8-keys-8step": "larger boards",
    "12x12-rivers-8step": "larger boards",
    "4x4-pits-4step": "other mechanics",
    "4x4-varied-4step": "other mechanics",
}


def walk_sets(task: str) -> list[SuiteSet[WalkDataset]]:
    """Returns the suite for a task. The sets of `seq` serve `per_step` too."""
    kind = "text" if task == "text" else "seq"

    def make(seed: int) -> list[SuiteSet[WalkDataset]]:
        datasets = generated_datasets(list(map(Family.parse, _WALKS)), kind, RECORDS, seed, Split.TEST)
        return [
            SuiteSet(name, group, dataset, record_lines(dataset.walks, dataset.answers))
            for (name, group), dataset in zip(_WALKS.items(), datasets, strict=True)
        ]

    return verified_sets(kind, make)
