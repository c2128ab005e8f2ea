"""Playing many games in order, and continuing from those that were saved."""

import hashlib

from absl import logging

from maze_jax.devices.progress import progress_bar
from maze_jax.errors import InputError
from maze_jax.game.mazes import ChosenMaze
from maze_jax.game.players import HumanPlayer, InputEnded, Player
from maze_jax.game.protocol import CUT_OFF, Attempt, play_game
from maze_jax.game.results import PlayedGame
from maze_jax.game.saved import SavedGames
from maze_jax.game.session import Session

_INPUT_ENDED = "the input ended"


def play_games(
    mazes: list[ChosenMaze], player: Player, seed: int, saved: SavedGames | None, rules: str = "game"
) -> list[PlayedGame]:
    """Returns a game for each maze. Those that `saved` holds are not played again."""
    games = _resume(mazes, saved) if saved else []
    is_human = isinstance(player, HumanPlayer)
    # The bar would be drawn over a person's prompt.
    with progress_bar(len(mazes), "game", initial=len(games), delay=float("inf") if is_human else 2) as bar:
        for number, chosen in enumerate(mazes[len(games) :], len(games) + 1):
            attempt = Attempt()
            try:
                play_game(Session(chosen.maze, rules), player, _game_seed(seed, number), attempt)
            except InputEnded:
                # These games are not saved, so that the person can come back to them.
                attempt.cause = _INPUT_ENDED
                games.append(PlayedGame.of(number, chosen, attempt))
                break
            game = PlayedGame.of(number, chosen, attempt)
            games.append(game)
            if saved:
                saved.append(game.to_dict())
            if isinstance(player, HumanPlayer):
                player.tell(f"{game.outcome()}. The budget was {game.max_steps}.")
            bar.update()
    for number, chosen in enumerate(mazes[len(games) :], len(games) + 1):
        games.append(PlayedGame.of(number, chosen, Attempt(cause=_INPUT_ENDED)))
    return games


def _game_seed(seed: int, number: int) -> int:
    """Returns a seed for one game, so that a resumed evaluation ends as an unbroken one does."""
    return int.from_bytes(hashlib.sha256(f"{seed} {number}".encode()).digest()[:4])


def _resume(mazes: list[ChosenMaze], saved: SavedGames) -> list[PlayedGame]:
    games = []
    for number, (chosen, attempt) in enumerate(zip(mazes, saved.read(), strict=False), 1):
        if not _replays(chosen, attempt):
            raise InputError(f"{saved.path}: the actions of game {number} do not give the result that is saved for it")
        games.append(PlayedGame.of(number, chosen, attempt))
    saved.begin([game.to_dict() for game in games])
    if games:
        logging.warning("%s holds %d of the %d games, which are not played again.", saved.path, len(games), len(mazes))
    return games


def _replays(chosen: ChosenMaze, attempt: Attempt) -> bool:
    """Returns whether the rules agree with a saved game, so that no score rests on a file's word."""
    session = Session(chosen.maze)
    if len(attempt.actions) > CUT_OFF * session.budget:
        return False
    for word in attempt.actions:
        if session.won or word not in session.actions:
            return False
        session.step(word)
    return session.won == attempt.won and attempt.won == (attempt.cause is None)
