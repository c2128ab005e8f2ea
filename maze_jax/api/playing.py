"""Any player of the hidden game, and its scores under the published protocol."""

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from maze_jax.agents.explorer.picture import explorer_scene
from maze_jax.agents.explorer.player import Explorer
from maze_jax.api.outputs import output_path
from maze_jax.api.run_players import player_of
from maze_jax.config.fields import convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, MazeJaxError
from maze_jax.game.evaluation import play_games
from maze_jax.game.identity import player_digest
from maze_jax.game.mazes import ChosenMaze, GivenMazes, generated_mazes, given_mazes, mazes_digest
from maze_jax.game.players import Player
from maze_jax.game.results import PlayerReport, summarise
from maze_jax.game.saved import Evaluation, SavedGames
from maze_jax.io.code import import_named
from maze_jax.io.guard import outputs_guarded
from maze_jax.io.locks import exclusive_file
from maze_jax.io.storage import as_path, is_remote
from maze_jax.reporting.reports import GIVEN
from maze_jax.runs.builtin import is_builtin, is_model_file
from maze_jax.training.stored import open_run

MAX_GAMES = 100_000
_PLAYERS = {
    "random": "maze_jax.game.players:RandomPlayer",
    "human": "maze_jax.game.players:HumanPlayer",
    "filter": "maze_jax.game.filter:FilterPlayer",
}
_CLASS_NAME = re.compile(r"\w+(?:\.\w+)*:\w+")


def load_player(name: str | os.PathLike[str], *, trust_code: bool = False) -> Player:
    """Returns a player of the hidden game: an object whose `begin(start)` and `act(reply)` each return an action.

    Args:
        name: `random`, `human`, `filter`, `builtin:explorer`, a run's folder or exported file, or `module:Class`.
        trust_code: whether a run that you did not train may import its own code.
    """
    folder = as_path("the player", name)
    if isinstance(name, str) and name in _PLAYERS:
        return _construct(_PLAYERS[name])
    if isinstance(name, str) and not is_builtin(name) and _CLASS_NAME.fullmatch(name):
        return _construct(name)
    if not is_model_file(folder) and not (name and folder.is_dir()):
        raise InputError(
            f"{os.fspath(name)!r} is not a player: name {', '.join(_PLAYERS)}, builtin:explorer or a run's folder; "
            "or your own class as module:Class, such as my_player:Player for my_player.py"
        )
    return player_of(open_run(os.fspath(name), trust_code=trust_code))


@in_32_bits
@outputs_guarded()
def play(
    mazes: GivenMazes | None = None,
    player: Player | str | os.PathLike[str] = "random",
    *,
    family: str | Sequence[str] | None = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    save: str | os.PathLike[str] | None = None,
    name: str | None = None,
    trust_code: bool = False,
) -> PlayerReport:
    """Scores a player under the published protocol: it is not told the budget, and is cut off at five times it.

    Args:
        mazes: `Maze`s, bundles, maps or records, or files or folders of those. The default is generated mazes.
        player: a name that `load_player` takes, or an object with `begin` and `act`.
        family: the family of the generated mazes, such as `stage:CLASSIC/EASY/pits/4x4`. The default is the 53
            scored stages.
        count: the number of generated mazes. The default is 100, or two of each stage if that is more.
        split: the split of the generated mazes: `test`, the default, `valid` or `train`.
        seed: the seed of the generated mazes, and of a player that has `reseed`. The default is 0.
        max_steps: a budget for every maze, in place of its own.
        save: a JSON Lines file that gets each game as it ends. The same call continues from it.
        name: what the results call the player. With `save`, an object needs one that tells its settings apart.
        trust_code: whether a run that you did not train may import its own code.
    """
    seed = convert("the seed", int | None, seed, 0, 2**32) or 0
    budget = convert("max_steps", int | None, max_steps, 1)
    file = None if save is None else _file_of_games(save)
    if isinstance(player, str | os.PathLike):
        name = name or os.fspath(player)
        player = load_player(player, trust_code=trust_code)
    else:
        _check_player(player, "the player")
        if file and not name:
            raise InputError("to save the games of an object, give name=, which tells it from the same class's others")
        name = name or type(player).__name__

    chosen = choose_mazes(mazes, family=family, count=count, split=split, seed=seed)
    if budget:
        chosen = [each._replace(maze=each.maze.replace(budget=np.asarray(budget, np.int32))) for each in chosen]

    with contextlib.ExitStack() as stack:
        saved = None
        if file:
            stack.enter_context(exclusive_file(as_path("save", file)))
            evaluation = Evaluation(
                player=name,
                player_digest=player_digest(player),
                mazes=len(chosen),
                mazes_digest=mazes_digest(each.maze for each in chosen),
                seed=seed,
            )
            saved = SavedGames(file, evaluation)
        games = play_games(chosen, player, seed, saved)

    split_name = GIVEN if mazes is not None else Split.named(split or "test").name.lower()
    trained = getattr(player, "trained_layouts", None)
    report = summarise(games, player=name, split=split_name, seed=seed, trained_layouts=trained)
    return report.replace(draw=_drawer(player))


def choose_mazes(
    mazes: GivenMazes | None = None,
    *,
    family: str | Sequence[str] | None = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
) -> list[ChosenMaze]:
    """Returns the mazes that `play` plays with these arguments."""
    if mazes is not None:
        for flag, value in (("family", family), ("count", count), ("split", split)):
            if value is not None:
                raise InputError(f"--{flag} does not apply to mazes that are given")
        return given_mazes(mazes)
    names = convert("the family", tuple[str, ...], "stage:scored" if family is None else family)
    if not names:
        raise InputError("the family is empty")
    count = convert("the count", int | None, count, 1, MAX_GAMES + 1)
    seed = convert("the seed", int | None, seed, 0, 2**32) or 0
    return generated_mazes(names, count, Split.named(split or "test"), seed)


def _construct(name: str) -> Player:
    try:
        player = import_named(name)()  # type: ignore[operator]
    except MazeJaxError:
        raise
    except Exception as error:
        raise InputError(f"cannot make a player by calling {name}(): {error!r}") from error
    _check_player(player, name)
    return player


def _check_player(player: object, subject: str) -> None:
    if inspect.isclass(player):
        raise InputError(f"{subject} is the class {player.__name__}, but must be an object of it")
    for method in ("begin", "act"):
        if not callable(getattr(player, method, None)):
            raise InputError(f"{subject} has no method `{method}`: a player has begin(start) and act(reply)")


def _file_of_games(save: str | os.PathLike[str]) -> Path:
    path = output_path(save)
    if is_remote(path) or (Path(path).exists() and not Path(path).is_file()):
        raise InputError(f"games are added to {path} one by one, so it must be a plain file on this machine")
    return Path(path)


def _drawer(player: Player) -> Callable[[Maze, list[str], str], bytes] | None:
    """Returns what draws a game with the player's own beliefs, if anything does."""
    if isinstance(player, Explorer):
        return lambda maze, actions, file_format: explorer_scene(player, maze, actions).picture(file_format)
    picture = getattr(player, "picture", None)
    return picture if callable(picture) else None
