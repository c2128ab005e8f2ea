"""Hidden games for the page: a person's game so far, and a player's whole game."""

import functools
import threading
from collections.abc import Sequence

import numpy as np

from maze_jax.agents.explorer.belief import NO_NOTE
from maze_jax.agents.explorer.picture import believed_map
from maze_jax.agents.explorer.player import Explorer
from maze_jax.aliases import Json
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.env.stages import SCORED_STAGES
from maze_jax.errors import InputError
from maze_jax.game.mazes import generated_mazes
from maze_jax.game.players import Player
from maze_jax.game.protocol import CUT_OFF, Attempt, play_game, rhae70, start_message
from maze_jax.game.session import Session
from maze_jax.page.steps import Step, board_of, replay

_KEPT_MAZES = 256
_KEPT_GAMES = 16  # Of each player.
_GENERATING = threading.Lock()  # Else each of the first requests would compile the generator.


@functools.lru_cache(maxsize=_KEPT_MAZES)
def stage_maze(stage: str, seed: int) -> Maze:
    """Returns the maze that `play --family=stage:STAGE --count=1 --seed=SEED` plays."""
    if stage not in SCORED_STAGES:  # A family's name may also be that of a file or a function.
        raise InputError(f"there is no stage {stage!r:.60}")
    with _GENERATING:
        return generated_mazes([f"stage:{stage}"], 1, Split.TEST, seed)[0].maze


def persons_game(maze: Maze, actions: Sequence[str], *, gave_up: bool) -> Json:
    """Returns what the protocol tells a player. The map, the routes and the budget come only once the game is over."""
    session = Session(maze)
    opening = start_message(session.opening())
    limit = CUT_OFF * session.budget
    steps = replay(session, actions[:limit])
    if session.won or gave_up or len(steps) == limit:
        cause = "you gave up" if gave_up else f"cut off at {CUT_OFF} times the budget"
        return _finished_game(session, opening, steps, cause)
    return {"opening": opening, "steps": [step.told() for step in steps]}


class WatchedPlayer:
    """A player that the page offers. It plays one game at a time, since it remembers the game that it is in."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._lock = threading.Lock()
        self._recorded = functools.lru_cache(maxsize=_KEPT_GAMES)(self._record)

    def game(self, stage: str, seed: int) -> Json:
        """Returns the whole game. The explorer's has `beliefs`, one from before each action."""
        with self._lock:
            return self._recorded(stage, seed)

    def _record(self, stage: str, seed: int) -> Json:
        maze = stage_maze(stage, seed)
        player = _BeliefRecorder(self._player) if isinstance(self._player, Explorer) else self._player
        attempt = Attempt()
        play_game(Session(maze), player, seed, attempt)

        session = Session(maze)
        opening = start_message(session.opening())
        game = _finished_game(session, opening, replay(session, attempt.actions), attempt.cause)
        return game | {"beliefs": player.beliefs if isinstance(player, _BeliefRecorder) else []}


class _BeliefRecorder:
    """Plays as the explorer does, and notes what it believes as it chooses each action."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self.beliefs: list[Json] = []

    def begin(self, start: Json) -> str:
        action = self._explorer.begin(start)
        self._note_belief()
        return action

    def act(self, reply: Json) -> str:
        action = self._explorer.act(reply)
        self._note_belief()
        return action

    def _note_belief(self) -> None:
        believed = believed_map(self._explorer)
        belief = self._explorer.belief
        side = self._explorer.network.side
        rows, columns = believed.position.shape
        visited_C = np.any(belief.heard[0] != NO_NOTE, 1)
        visited_C[belief.cell[0]] = True
        self.beliefs.append(
            {
                "shut": rounded(believed.shut),
                "symbols": believed.symbols.tolist(),
                "position": rounded(believed.position),
                "visited": visited_C.reshape(side, side)[:rows, :columns].tolist(),
            }
        )


def rounded(values: np.ndarray) -> list:
    """Returns nested lists with two decimals. JSON has no NaN, which a model that has diverged may give."""
    return np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0).round(2).tolist()


def _finished_game(session: Session, opening: Json, steps: list[Step], cause: str | None) -> Json:
    return {
        "opening": opening,
        "steps": [step.revealed() for step in steps],
        "board": board_of(session.maze),
        "result": {
            "won": session.won,
            "cause": None if session.won else cause,
            "budget": session.budget,
            "score": rhae70(session.won, len(steps), session.budget),
        },
    }
