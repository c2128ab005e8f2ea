"""One game, played a word at a time, and answered in the game's own JSON."""

import jax
import numpy as np

from maze_jax.aliases import Json
from maze_jax.config.players import padded_side
from maze_jax.env.arguments import check_maze, in_32_bits
from maze_jax.env.cells import ALL_ACTIONS, Tile
from maze_jax.env.hidden import budget_of, terrain_counts
from maze_jax.env.maze import Maze, may_use, pad_maze, with_fields
from maze_jax.env.rules import Drift, EventKind, initial_state
from maze_jax.env.variants import RULES
from maze_jax.errors import InputError
from maze_jax.game.replies import formal
from maze_jax.text.sentences import event_text

_initial_state = in_32_bits(jax.jit(initial_state))
_terrain_counts = in_32_bits(jax.jit(terrain_counts))
_STEPS = {name: in_32_bits(jax.jit(rules)) for name, rules in RULES.items()}


def on_shared_canvas(maze: Maze) -> Maze:
    """Pads a maze, so that all the game's stages share one compiled program."""
    rows, columns = maze.canvas
    return pad_maze(maze, (padded_side(rows), padded_side(columns)))


class Session:
    """A game in progress. As on the game's server, play goes on after the budget is spent and after a win.

    Attributes:
        actions: the words that the maze lists.
        budget: the steps that the maze allows.
        won: whether any step so far has won.
    """

    def __init__(self, maze: Maze, rules: str = "game") -> None:
        check_maze(maze)
        self._step = _STEPS[rules]
        self.maze = jax.device_get(maze)
        self.actions = self.maze.actions
        self.budget = int(budget_of(self.maze))
        self.won = False
        self._padded = jax.device_put(on_shared_canvas(with_fields(self.maze)))
        self._state = jax.device_get(_initial_state(self._padded))
        self._needs_exit_key = not self._state.has_exit_key

    @property
    def cell(self) -> tuple[int, int]:
        """The player's true row and column, which no player is told."""
        row, column = self._state.position.tolist()
        return row, column

    @property
    def inventory(self) -> Json:
        """What the player holds. Only the items that the maze has are named."""
        state = self._state
        held: Json = {"key": bool(state.has_key), "treasure": bool(state.has_treasure)}
        if self._needs_exit_key:
            held["exit_key"] = bool(state.has_exit_key)
        if may_use(self.maze.boat):
            held["boat"] = bool(state.kit.has_boat)
        if may_use(self.maze.grenades):
            held["grenades"] = int(state.kit.grenades)
        if may_use(self.maze.flashlight):
            held["flashlight"] = int(state.kit.charges)
        return held

    def opening(self) -> Json:
        """Returns what the game says before the first action."""
        rows, columns = self.maze.size.tolist()
        row, column = self.maze.start.tolist()
        rivers, cycles, cycle_length = _terrain_counts(self._padded).tolist()
        return {
            "text": "Game has started.",
            "inventory": self.inventory,
            "formal": {"status": "success", "observe": "empty", "events": [], "inventory": self.inventory},
            "actions": list(self.actions),
            "info": {"pits_cycles": cycles, "pits_cycle_len": cycle_length, "rivers": rivers},
            "task_meta": {
                "max_steps": self.budget,
                "board": {"n": rows, "m": columns},
                "start": {"row": row, "col": column},
                "debug": False,
            },
        }

    def step(self, word: str) -> Json:
        """Takes one of the listed actions, and returns the game's reply."""
        if not isinstance(word, str) or word not in self.actions:
            raise InputError(f"unknown action {word!r:.40}; the actions are {', '.join(self.actions)}")
        action = ALL_ACTIONS.index(word)
        # `np.asarray` is several times as fast as `jax.device_get` on a dozen scalars.
        state, event = jax.tree.map(np.asarray, self._step(self._padded, self._state, np.int32(action)))
        self.won |= bool(state.won)
        self._state = state.replace(won=np.asarray(False))  # The environment stands still after a win.

        kind = EventKind(event.kind)
        drift = Drift(event.drift)
        on_locked_chest = self.maze.tiles[self.cell] == Tile.CHEST and not state.has_treasure
        fields = formal(action, kind, drift, self.inventory, on_locked_chest=on_locked_chest)
        return {
            "text": event_text(action, kind, drift, int(state.kit.grenades)),
            "done": kind == EventKind.WIN,
            "formal": fields,
            "status": fields["status"],
            "observe": fields["observe"],
            "events": list(fields["events"]),
            "inventory": self.inventory,
        }
