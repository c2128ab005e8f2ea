"""Playing a model's plans in the real game. Shapes are those of imagining.py."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax
import numpy as np
from absl import logging

from maze_jax.config.families import Family
from maze_jax.config.options import RecordOptions
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.hidden import budget_of
from maze_jax.env.maze import Maze, plain_maze
from maze_jax.env.paths import transitions
from maze_jax.env.rules import rollout
from maze_jax.env.splits import Split
from maze_jax.env.winning import Goal
from maze_jax.errors import about
from maze_jax.io.reader import Source, as_sources
from maze_jax.nn.spec import Parameters
from maze_jax.reporting.reports import GIVEN, Scores
from maze_jax.scoring.intervals import mean_interval
from maze_jax.trees import take
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import WalkDataset, check_set_fits
from maze_jax.world.data.maze_files import FoundMaze, find_mazes, stack_mazes
from maze_jax.world.data.sources import generated_dataset
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import Walk, first_on_each_map, in_chunks, walk_layouts
from maze_jax.world.playing.imagining import NO_ANSWER, as_walks, check_can_plan, imagine
from maze_jax.world.playing.outcomes import Game, PlayReport, WrongPrediction
from maze_jax.world.playing.search import shortest_win
from maze_jax.world.task import WorldTask

_USUAL_COUNT = 100


def play(
    task: WorldTask,
    parameters: Parameters,
    given: Maze | Source | Iterable[Maze | Source] | None,
    options: RecordOptions,
    max_steps: int | None,
) -> PlayReport:
    """Plans a win in each maze with the model's own predictions, and plays the plan in the real game."""
    check_can_plan(task.predictor)
    task.simulator.require_rules("play")
    found = _test_mazes(task, options) if given is None else find_mazes(_listed(given))
    mazes = stack_mazes(list(map(_plain, found)))
    first_moves = as_walks(mazes, [[0]] * len(found))
    task.predictor.check_dataset(WalkDataset(first_moves, lambda row: found[row].source, np.zeros(0), POSITION))

    imagined = imagine(task.predictor, parameters, mazes)
    plans = [shortest_win(Goal.of(take(mazes, row)), table) for row, table in enumerate(imagined)]

    # Only from here on do the real rules have a say.
    budgets = [max_steps or int(budget_of(each.maze)) for each in found]
    walks = as_walks(mazes, [(plan or [0])[:budget] for plan, budget in zip(plans, budgets, strict=True)])
    true, wins = in_chunks(_in_reality, walks)
    games = [
        _judge(each, take(mazes, row), plans[row], budgets[row], wins[row], imagined[row], true[row])
        for row, each in enumerate(found)
    ]
    seen_N = task.seen_mask(walks, is_generated=given is None)
    return _summarise(games, walks, "test" if given is None else GIVEN, seen_N)


def _plain(found: FoundMaze) -> Maze:
    with about(found.source):
        return plain_maze(found.maze)


def _summarise(games: list[Game], walks: Walk, split: str, seen_N: np.ndarray | None) -> PlayReport:
    # The planner plays a maze alike each time, so a repeat tells nothing new.
    firsts: dict[tuple, int] = {}
    for row, game in enumerate(games):
        arrays = jax.tree.leaves(take(walks.maze, row))
        firsts.setdefault((game.max_steps, *(array.tobytes() for array in arrays)), row)
    counted = np.array([row for row in firsts.values() if games[row].is_winnable], int)
    won_N = np.array([game.won for game in games])
    layouts_N = walk_layouts(walks)

    def scores_of(rows: np.ndarray) -> Scores | None:
        if not len(rows):
            return None
        interval = mean_interval(won_N[rows], layouts_N[rows])
        return Scores(accuracy=float(won_N[rows].mean()), interval=interval, records=len(rows))

    overall = scores_of(counted)
    return PlayReport(
        split=split,
        games=games,
        wins=int(won_N[counted].sum()),
        win_rate=overall.accuracy if overall else None,
        interval=overall.interval if overall else None,
        shortest_wins=sum(games[row].won and len(games[row].actions) == games[row].fewest_steps for row in counted),
        winnable=len(counted),
        unwinnable=len(firsts) - len(counted),
        repeats=len(games) - len(firsts),
        seen_records=None if seen_N is None else int(seen_N[counted].sum()),
        unseen=None if seen_N is None else scores_of(counted[~seen_N[counted]]),
    )


def _listed(given: Maze | Source | Iterable[Maze | Source]) -> Sequence[Maze | Source]:
    if isinstance(given, Maze):
        return [given] if given.tiles.ndim == 2 else [take(given, row) for row in range(len(given.tiles))]
    return [given] if hasattr(given, "keys") else as_sources(given)  # type: ignore[arg-type, list-item]


def _test_mazes(task: WorldTask, options: RecordOptions) -> list[FoundMaze]:
    names = options.family or tuple(dict.fromkeys(family.name for family in task.config.sets("eval_families")))
    count = options.count or _USUAL_COUNT
    seed = task.config.data.seed if options.seed is None else options.seed
    with about("--family"):
        # Only the mazes are used, so the walks are as short as can be.
        named = [dataclasses.replace(Family.parse(name), horizon=1) for name in names]
    families = task.splits.open_families(named, Split.TEST)
    task.predictor.check_families(families)
    check_set_fits("--count", count, families)
    dataset = generated_dataset(Stream(families, "seq"), count, seed, Split.TEST)
    firsts = first_on_each_map(dataset.walks)
    if len(firsts) < len(dataset):
        logging.warning("Only %d of the %d test mazes differ, and each is played once.", len(firsts), len(dataset))
    return [
        FoundMaze(f"{dataset.parts[row]} test maze {row + 1}", take(dataset.walks.maze, row)) for row in firsts.tolist()
    ]


@jax.jit
@jax.vmap
def _in_reality(walk: Walk) -> tuple[jax.Array, jax.Array]:
    """Returns the true table of moves, and whether the game is won after each action."""
    return transitions(walk.maze), rollout(walk.maze, walk.actions).states.won & walk.active


def _judge(
    found: FoundMaze,
    maze: Maze,
    plan: list[int] | None,
    budget: int,
    won_T: np.ndarray,
    imagined_C4: np.ndarray,
    true_C4: np.ndarray,
) -> Game:
    """Returns how a plan fared in the real game and, if it lost, why."""
    goal = Goal.of(maze)
    best = shortest_win(goal, true_C4)
    won = bool(plan and won_T.any())
    actions = (plan or [])[: int(won_T.argmax()) + 1 if won else budget]
    wrong = None
    if not won:  # Without a plan, what matters is where the model loses the true way.
        wrong = _first_wrong(plan or best or [], int(goal.start), maze.canvas[1], imagined_C4, true_C4)

    if won:
        cause = None
    elif best is None:
        cause = "the maze cannot be won"
    elif len(best) > budget:
        cause = "the maze cannot be won within the budget"
    elif plan is None:
        cause = "the model sees no way to win"
    elif wrong is not None:
        cause = "a prediction was wrong"
    else:
        cause = "the model's way is longer than the budget"
    return Game(
        source=found.source,
        won=won,
        actions=[ACTION_WORDS[action] for action in actions],
        max_steps=budget,
        fewest_steps=len(best) if best else None,
        cause=cause,
        first_wrong=wrong,
        maze=found.maze,
    )


def _first_wrong(
    actions: Sequence[int], cell: int, columns: int, imagined_C4: np.ndarray, true_C4: np.ndarray
) -> WrongPrediction | None:
    """Follows the actions from a cell, and returns the first move that the model gets wrong."""
    for step, action in enumerate(actions, 1):
        predicted = int(imagined_C4[cell, action])
        true = int(true_C4[cell, action])
        if predicted != true:
            return WrongPrediction(
                step=step,
                cell=list(divmod(cell, columns)),
                action=ACTION_WORDS[action],
                truth=list(divmod(true, columns)),
                prediction=None if predicted == NO_ANSWER else list(divmod(predicted, columns)),
            )
        cell = true
    return None
