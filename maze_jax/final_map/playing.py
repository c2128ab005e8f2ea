"""Planning with a frame model. The search sees only the model's predictions, and the true rules judge its plan."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import trees
from maze_jax.config.fields import convert
from maze_jax.devices.progress import progress_bar
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.final_map.base import Vocabulary
from maze_jax.final_map.search import Expand, shortest_plan
from maze_jax.final_map.walks import translate_grids
from maze_jax.grid_worlds import GridWorld, draw_state, replay
from maze_jax.grid_worlds.base import require
from maze_jax.grid_worlds.records import to_actions, to_grid, to_rows
from maze_jax.grid_worlds.scene import GridScene
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table, share
from maze_jax.scoring.intervals import mean_interval

Step = Callable[[jax.Array, jax.Array], jax.Array]  # From a grid and an action to the next grid.

MAX_STATES = 200_000  # Of one search.
MAX_STEPS = 200
_MAX_UNSOLVABLE = 500  # Drawn levels in a row.
_CHUNK = 32  # Grids that one call expands.
_LEVELS_SHOWN = 20


class Level(Report, frozen=True, kw_only=True):
    """A level, and what came of planning in it. `cause` says why it was not solved."""

    source: str
    map: list[str]
    won: bool
    actions: list[str]
    states: int
    cause: str | None


class PlanReport(Report, frozen=True, kw_only=True):
    """The levels, and the share of them in which the model's plan won under the true rules."""

    INTERVAL = "interval"
    NOT_IN_JSON = ("world",)

    split: str
    world: GridWorld
    games: list[Level]
    wins: int
    win_rate: float
    interval: list[float] | None
    seen_records: int  # The levels whose layout training could have drawn.
    step: int | None = None

    def blocks(self) -> list[Section]:
        listed = [game for game in self.games if len(self.games) <= _LEVELS_SHOWN or not game.won]
        rows = [
            [game.source, f"lost: {game.cause}" if game.cause else "won", str(len(game.actions)), f"{game.states:,}"]
            for game in listed[:_LEVELS_SHOWN]
        ]
        summary = f"Won {self.wins:,} of {len(self.games):,} levels: {share(self.win_rate, self.interval)}."
        if self.wins:
            lengths = [len(game.actions) for game in self.games if game.won]
            summary += f" The true rules confirm those plans, of {np.mean(lengths):.1f} actions on average."
        if self.seen_records:
            summary += f" The run trained on the layouts of {self.seen_records:,} of the levels."
        return [
            Table(["Level", "Result", "Steps", "Maps searched"], rows) if rows else None,
            f"--json lists {len(listed) - len(rows):,} more lost levels." if len(listed) > len(rows) else None,
            f"Actions: {' '.join(self.games[0].actions)}" if len(self.games) == 1 and self.games[0].actions else None,
            summary,
        ]

    def scene(self, game: int = 1) -> GridScene:
        """Returns a level as it was played, for a picture or an animation.

        Args:
            game: its number, from 1.
        """
        level = self.games[convert("the game to draw", int, game, 1, len(self.games) + 1) - 1]
        state = self.world.from_grid(jnp.asarray(to_grid(level.map, self.world.symbols)))
        actions = np.array(to_actions(level.actions, self.world.actions), np.int32)
        return GridScene.of(self.world, replay(self.world, state, actions, frames=True))


class Planner:
    """Plans in one world with a model's `step`. Of the world it asks only whether a predicted grid is a goal."""

    def __init__(self, world: GridWorld, vocabulary: Vocabulary, model_step: Step, max_steps: int) -> None:
        require(world, "from_grid", "planning")
        require(world, "won", "planning")
        self.world = world
        self.max_steps = max_steps
        # The search holds grids in the world's numbering, which a model that learned from files does not share.
        to_model = translate_grids(np.arange(len(world.symbols)), world.symbols, vocabulary)
        to_world = np.zeros(len(vocabulary.symbols), np.uint8)
        to_world[to_model] = np.arange(len(world.symbols))
        model_actions = np.array(to_actions(world.actions, vocabulary.actions))

        def imagine(grid_HW: jax.Array, action: jax.Array) -> jax.Array:
            predicted = model_step(jnp.asarray(to_model)[grid_HW], jnp.asarray(model_actions)[action])
            return jnp.asarray(to_world)[predicted]

        self._imagined = _expander(world, imagine)
        self._true = _expander(world, functools.partial(_true_step, world))
        self._step_state = jax.jit(world.step)
        self._is_won = jax.jit(functools.partial(_is_won, world))

    def play(self, source: str, first_HW: np.ndarray) -> Level:
        """Searches the model's predictions for a shortest win, and replays it under the true rules."""
        plan: list[int] | None = []
        states = 1
        if not self._is_won(first_HW):
            plan, states = shortest_plan(first_HW, self._imagined, self.max_steps, MAX_STATES)
        cause = None
        if plan is None and states >= MAX_STATES:
            cause = f"the search reached its limit of {MAX_STATES:,} maps"
        elif plan is None:
            cause = f"the model sees no win within {self.max_steps} steps"
        elif not self._wins(first_HW, plan):
            cause = "the plan does not win under the true rules"
        rows = list(to_rows(first_HW, self.world.symbols))
        actions = [self.world.actions[action] for action in plan or ()]
        return Level(source=source, map=rows, won=cause is None, actions=actions, states=states, cause=cause)

    def solvable_levels(self, seed: int) -> Iterator[np.ndarray]:
        """Yields different test boards that are not yet won, and that a search under the true rules can win."""

        @jax.jit
        def draw(number: jax.Array) -> jax.Array:
            state = draw_state(self.world, jax.random.fold_in(jax.random.key(seed), number), Split.TEST)
            return jnp.asarray(self.world.render(state), jnp.uint8)

        found = set()
        passed_over = 0
        for number in itertools.count():
            grid = np.asarray(draw(number))
            is_new = grid.tobytes() not in found and not self._is_won(grid)
            if is_new and shortest_plan(grid, self._true, self.max_steps, MAX_STATES).plan:
                found.add(grid.tobytes())
                passed_over = 0
                yield grid
                continue
            passed_over += 1
            if passed_over == _MAX_UNSOLVABLE:
                raise InputError(
                    f"of {passed_over} boards in a row, none is new and solvable in {self.max_steps} steps"
                )

    def _wins(self, grid_HW: np.ndarray, plan: Sequence[int]) -> bool:
        state = self.world.from_grid(jnp.asarray(grid_HW))
        for action in plan:
            state = self._step_state(state, np.int32(action))
        return bool(self.world.won(state))


def play_levels(planner: Planner, levels: Sequence[tuple[str, np.ndarray]]) -> list[Level]:
    games = []
    with progress_bar(len(levels), "level", delay=10) as bar:
        for source, grid in levels:
            games.append(planner.play(source, grid))
            bar.update(1)
    return games


def report_games(games: list[Level], world: GridWorld, split: str, layouts: Sequence[str], seen: int) -> PlanReport:
    won = [game.won for game in games]
    interval = mean_interval(won, layouts)
    return PlanReport(
        split=split,
        world=world,
        games=games,
        wins=sum(won),
        win_rate=sum(won) / len(won),
        interval=interval,
        seen_records=seen,
    )


def _true_step(world: GridWorld, grid_HW: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.asarray(world.render(world.step(world.from_grid(grid_HW), action)), jnp.uint8)


def _is_won(world: GridWorld, grid_HW: jax.Array) -> jax.Array:
    return world.won(world.from_grid(grid_HW))


def _expander(world: GridWorld, step: Step) -> Expand:
    """Compiles a step for all actions, in chunks of one size so that it compiles once for each size of board."""

    @jax.jit
    @jax.vmap
    def expand_chunk(grid_HW: jax.Array) -> tuple[jax.Array, jax.Array]:
        successors = jax.vmap(step, (None, 0))(grid_HW, jnp.arange(len(world.actions)))
        return successors, jax.vmap(functools.partial(_is_won, world))(successors)

    def expand(grids_NHW: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(grids_NHW)
        rows = np.minimum(np.arange(-(-count // _CHUNK) * _CHUNK), count - 1)
        return trees.join_rows([expand_chunk(grids_NHW[chunk]) for chunk in rows.reshape(-1, _CHUNK)], count)

    return expand
