"""Holds our generator's mazes against the game's own, stage by stage, and prints a table in Markdown."""

import argparse
import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np

import maze_jax
from benchmarks.shortest_wins import NO_WIN, shortest_wins
from benchmarks.sources import folder
from maze_jax.aliases import Tree
from maze_jax.api.playing import play
from maze_jax.env import Maze, Side, Tile
from maze_jax.env.stages import STAGES, stage_mazes, stages_named
from maze_jax.env.stages.draw import draw_maze
from maze_jax.env.stages.generate import on_shared_canvas
from maze_jax.reporting.tables import Table
from maze_jax.trees import take

MEASURES = ("Walls", "River cells", "Shortest win")


@dataclasses.dataclass
class Comparison:
    """One stage. The arrays have a row for each maze, and the first two a column for each of `MEASURES`."""

    name: str
    ours: np.ndarray
    real: np.ndarray
    redrawn: np.ndarray
    redrawn_wrongly: np.ndarray
    our_scores: np.ndarray | None = None
    real_scores: np.ndarray | None = None


def measure(mazes: Tree) -> np.ndarray:
    """Returns the `MEASURES` of each maze of a stack."""
    walls = np.sum(mazes.sides == Side.WALL, (1, 2, 3)) // 2
    river_cells = np.sum((mazes.tiles >= Tile.MOUTH) & (mazes.tiles < Tile.PIT), (1, 2))
    return np.stack([walls, river_cells, shortest_wins(mazes)], 1)


def ranks(ours: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Returns the share of our mazes that lie below each real one, ties counting half.

    Its mean is 0.5 for equal generators.
    """
    return np.mean((np.sign(real[:, None] - ours) + 1) / 2, 1)


@jax.jit
def _raw_draws(keys: jax.Array, settings: Tree) -> tuple[Maze, jax.Array]:
    return jax.lax.map(lambda key: draw_maze(key, settings), keys)


def _compare(name: str, arguments: argparse.Namespace) -> Comparison:
    seed = list(STAGES).index(name)  # With one seed, stages of one size would have the same rivers.
    real = maze_jax.read_mazes(arguments.packs / name)
    ours = stage_mazes(name, arguments.count, arguments.split, seed)
    keys = jax.random.split(jax.random.key(seed), arguments.count)
    raw, winnable = jax.device_get(_raw_draws(keys, on_shared_canvas(STAGES[name])))
    wrongly = ~winnable & (shortest_wins(raw) != NO_WIN)
    comparison = Comparison(name, measure(ours), measure(real), ~winnable, wrongly)
    if arguments.player:
        comparison.our_scores = _scores(take(ours, slice(arguments.games)), arguments.player)
        comparison.real_scores = _scores(real, arguments.player)
    return comparison


def _scores(mazes: Maze, player: str) -> np.ndarray:
    report = play([take(mazes, row) for row in range(len(mazes.tiles))], player=player)
    return np.array([game.rhae70 for game in report.games])


def _row(name: str, stages: list[Comparison]) -> list[str]:
    """Summarises the stages, each with the same weight."""

    def mean(field: str) -> np.ndarray:
        return np.mean([getattr(stage, field).mean(0) for stage in stages], 0)

    cells = [name, *(f"{ours:.1f} / {real:.1f}" for ours, real in zip(mean("ours"), mean("real"), strict=True))]
    cells.append(f"{100 * mean('redrawn'):.1f}")
    if stages[0].our_scores is not None:
        cells.append(f"{mean('our_scores'):.1f} / {mean('real_scores'):.1f}")
    return cells


def describe(stages: list[Comparison]) -> str:
    header = ["Stage", *(f"{name}, ours / real" for name in MEASURES), "Unwinnable draws, %"]
    if stages[0].our_scores is not None:
        header.append("RHAE70, ours / real")
    rows = [_row(stage.name, [stage]) for stage in stages] + [_row("Mean", stages)]
    lines = [Table(header, rows).markdown(), ""]
    all_ranks = np.concatenate([ranks(stage.ours, stage.real) for stage in stages])
    margins = 1.96 * all_ranks.std(0) / np.sqrt(len(all_ranks))
    for name, rank, margin in zip(MEASURES, all_ranks.mean(0), margins, strict=True):
        lines.append(f"{name}: the {len(all_ranks)} real mazes' mean rank among ours is {rank:.2f} ± {margin:.2f}.")
    lost = sum(np.sum(stage.ours[:, -1] == NO_WIN) for stage in stages)
    wrongly = sum(stage.redrawn_wrongly.sum() for stage in stages)
    lines.append(f"The search found no win in {lost} of our mazes, and a win in {wrongly} draws held unwinnable.")
    return "\n".join(lines)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stages", description=__doc__)
    flag = parser.add_argument
    flag("packs", type=folder, help="the game's folder of stages, which holds CLASSIC/ and EXTENDED/")
    flag("--stages", default="", help="a stage, a folder of stages or `scored` (default: all)")
    flag("--count", type=int, default=100, help="our mazes of each stage")
    flag("--split", choices=["train", "valid", "test"], default="test")
    flag("--player", help="also score this player, such as filter, on both")
    flag("--games", type=int, default=4, help="how many of our mazes of each stage it plays")
    arguments = parser.parse_args(argv)
    names = stages_named(arguments.stages) if arguments.stages else tuple(STAGES)
    missing = [name for name in names if not Path(arguments.packs, name).is_dir()]
    if missing:
        parser.error(f"{arguments.packs} has no folder {missing[0]}")
    if not 1 <= arguments.games <= arguments.count:
        parser.error("--games must be from 1 to --count")
    print(describe([_compare(name, arguments) for name in names]))


if __name__ == "__main__":
    main(sys.argv[1:])
