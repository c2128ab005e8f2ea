"""Scores explorer runs as a mean over their seeds, or shows what one run's score comes from."""

import argparse
import dataclasses
from collections.abc import Sequence

import numpy as np

import maze_jax
from maze_jax.agents.explorer.picture import believed_map
from maze_jax.agents.explorer.player import Explorer
from maze_jax.aliases import Json, Tree
from maze_jax.api.playing import choose_mazes
from maze_jax.env.cells import Side
from maze_jax.game.evaluation import play_games
from maze_jax.game.mazes import ChosenMaze
from maze_jax.game.results import PlayedGame
from maze_jax.game.session import Session
from maze_jax.reporting.tables import Table
from maze_jax.scoring.intervals import mean_interval
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.stored import open_run
from maze_jax.training.weights import first_weights
from maze_jax.world.data.maze_files import stack_mazes

VARIANTS = ("usual", "one_hypothesis", "true_cell", "untrained", "believed_map")
_SHARES_OF_A_GAME = (0, 0.25, 0.5, 0.75, 1)


class Watched:
    """Follows the explorer's games in the true mazes, to tell it its cell or to hold its belief against the truth."""

    def __init__(self, explorer: Explorer, mazes: Sequence[ChosenMaze], rules: str, *, tells: bool) -> None:
        self._explorer = explorer
        self._sessions = (Session(chosen.maze, rules) for chosen in mazes)
        self._tells = tells
        self.matches: list[list[tuple[float, float]]] = []

    def begin(self, start: Json) -> str:
        self._session = next(self._sessions)
        self.matches.append([])
        return self._note(self._explorer.begin(start))

    def act(self, reply: Json) -> str:
        return self._note(self._explorer.act(reply, self._session.cell if self._tells else None))

    def _note(self, action: str) -> str:
        if not self._tells:
            believed = believed_map(self._explorer)
            sides = np.asarray(self._session.maze.sides)
            is_inner = (sides == Side.WALL) | (sides == Side.OPEN)
            walls_right = np.mean(((believed.shut > 0.5) == (sides == Side.WALL))[is_inner])
            self.matches[-1].append((walls_right, believed.position[self._session.cell]))
        self._session.step(action)
        return action


def _play(name: str, variant: str, mazes: list[ChosenMaze], rules: str) -> list[PlayedGame]:
    run = open_run(name)
    task: Tree = run.task
    if variant == "one_hypothesis":
        search = dataclasses.replace(task.config.search, beam=1, widenings=0)
        task = dataclasses.replace(task, config=dataclasses.replace(task.config, search=search))
    player = task.player(first_weights(task) if variant == "untrained" else run.weights)
    if variant in ("true_cell", "believed_map"):
        player = Watched(player, mazes, rules, tells=variant == "true_cell")
    games = play_games(mazes, player, seed=0, saved=None, rules=rules)
    if variant == "believed_map":
        print(_match_table(player.matches).markdown(), end="\n\n")
    return games


def _match_table(matches: list[list[tuple[float, float]]]) -> Table:
    samples = [[game[round(share * (len(game) - 1))] for share in _SHARES_OF_A_GAME] for game in matches]
    walls_right, true_cell = np.mean(samples, 0).T
    rows = [
        ["Inner sides rightly taken for open or shut", *(f"{value:.2f}" for value in walls_right)],
        ["Probability given to the true cell", *(f"{value:.2f}" for value in true_cell)],
    ]
    return Table(["Share of the game played", *(f"{share:.0%}" for share in _SHARES_OF_A_GAME)], rows)


def _score_table(runs: list[list[PlayedGame]]) -> Table:
    """Returns the table of scores. The interval is over mazes, each with its mean over the runs."""
    points = np.array([[game.rhae70 for game in games] for games in runs])
    successes = np.array([[game.success for game in games] for games in runs])
    layouts = layout_labels(stack_mazes([game.maze for game in runs[0]]))
    groups = np.array([game.group for game in runs[0]])
    rows = []
    for group in ["all", *dict.fromkeys(groups.tolist())]:
        chosen = (groups == group) | (group == "all")
        interval = mean_interval(points[:, chosen].mean(0) / 100, layouts[chosen])
        bounds = f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else ""
        each = ", ".join(f"{mean:.1f}" for mean in points[:, chosen].mean(1))
        wins = ", ".join(map(str, successes[:, chosen].sum(1)))
        rows.append([group, str(chosen.sum()), f"{points[:, chosen].mean():.1f}{bounds}", each, wins])
    return Table(["Mazes", "Games", "RHAE70", "Of each run", "Won within the budget"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders, or builtin:explorer")
    parser.add_argument("--mazes", nargs="+", help="files or folders (default: 106 generated test mazes)")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="play only every Nth maze")
    parser.add_argument("--variant", choices=VARIANTS, default="usual")
    parser.add_argument("--rules", choices=["game", "short_current"], default="game")
    arguments = parser.parse_args()
    maze_jax.use_each_core()
    mazes = choose_mazes(arguments.mazes)[:: arguments.every]
    print(_score_table([_play(name, arguments.variant, mazes, arguments.rules) for name in arguments.runs]).markdown())


if __name__ == "__main__":
    main()
