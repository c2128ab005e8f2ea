"""The file of an evaluation's games: a line that says who plays what, and then a line for each finished game."""

import json
import os
from pathlib import Path

import msgspec

from maze_jax.aliases import Json
from maze_jax.errors import InputError, about
from maze_jax.game.protocol import Attempt
from maze_jax.io.storage import as_path, json_lines, write_whole

_FORMAT = "maze-jax.games"
_FORMAT_VERSION = 1
_CURE = "name another file, or remove this one"


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """All that must be the same for one evaluation to continue another."""

    player: str
    player_digest: str
    mazes: int
    mazes_digest: str
    seed: int


class _SavedGame(Attempt, kw_only=True):
    number: int


class SavedGames:
    def __init__(self, path: Path, evaluation: Evaluation) -> None:
        self.path = path
        self._evaluation = evaluation

    def read(self) -> list[Attempt]:
        """Returns the games so far, in order. A file that holds anything else is refused."""
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        attempts: list[Attempt] = []
        with about(self.path), self.path.open(encoding="utf-8-sig", errors="replace") as file:
            self._check_header(file.readline(1 << 16))
            for line_number, line in enumerate(file, 2):
                if not line.strip():
                    continue
                try:
                    game = msgspec.convert(json.loads(line), _SavedGame)
                except (ValueError, RecursionError, msgspec.ValidationError) as error:
                    if not line.endswith("\n"):
                        break  # The process died while it wrote this game, which is played again.
                    raise InputError(f"line {line_number} is damaged ({error}); {_CURE}") from None
                if game.number != len(attempts) + 1 or game.number > self._evaluation.mazes:
                    raise InputError(f"line {line_number} holds game {game.number}, which is out of turn; {_CURE}")
                attempts.append(game)
        return attempts

    def begin(self, games: list[Json]) -> None:
        """Writes the file anew with the games that were read, so that it ends in a whole line."""
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION, **msgspec.structs.asdict(self._evaluation)}
        write_whole(as_path("the file of games", self.path), json_lines([header, *games]))

    def append(self, game: Json) -> None:
        with self.path.open("ab") as file:
            file.write(json_lines([game]))
            file.flush()
            os.fsync(file.fileno())

    def _check_header(self, line: str) -> None:
        try:
            header = json.loads(line)
        except (ValueError, RecursionError):
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise InputError(f"it exists, and does not begin as a file of saved games does; {_CURE}")
        if header.get("format_version") != _FORMAT_VERSION:
            raise InputError("another version of maze-jax wrote it: upgrade, or name another file")

        ours = self._evaluation
        if header.get("player") != ours.player:
            raise InputError(f"it holds the games of {header.get('player')!r:.200}, not of {ours.player!r}; {_CURE}")
        if header.get("player_digest") != ours.player_digest:
            raise InputError(f"the code or the weights of {ours.player!r} have changed since it was saved; {_CURE}")
        if header.get("seed") != ours.seed:
            raise InputError(f"its games had the seed {header.get('seed')!r:.40}, not {ours.seed}; {_CURE}")
        if header.get("mazes_digest") != ours.mazes_digest:
            raise InputError(f"its games are of other mazes, another order or other budgets; {_CURE}")
