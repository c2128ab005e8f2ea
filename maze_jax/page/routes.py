"""The page's files and calls. A request chooses a player or a model by its place in a list, so it can load nothing."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import flask
import msgspec

from maze_jax.aliases import Json
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.stages import SCORED_STAGES
from maze_jax.errors import InputError
from maze_jax.game.description import RULES
from maze_jax.game.server import read_body, refuse
from maze_jax.page.games import WatchedPlayer, persons_game, stage_maze
from maze_jax.page.predictions import MAX_ACTIONS, MAX_SIDE, ShownModel, aligned_map
from maze_jax.page.steps import board_of
from maze_jax.text.map_text import FOREIGN_HINT, SYMBOLS, MapFault, cut_out
from maze_jax.text.maps import parse_map

T = TypeVar("T")
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
_MAX_MAP_CHARACTERS = 20_000
# The page runs no code but its own files, loads nothing from elsewhere, and cannot be framed.
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


class _MazeRequest(msgspec.Struct):
    stage: str
    seed: _Number


class _PlayRequest(_MazeRequest):
    actions: list[str] = []
    gave_up: bool = False


class _WatchRequest(_MazeRequest):
    player: _Number = 0


class _MapRequest(msgspec.Struct):
    map: str


class _PredictRequest(_MapRequest):
    model: _Number = 0
    actions: Annotated[list[str], msgspec.Meta(max_length=MAX_ACTIONS)] = []


def page_blueprint(players: Mapping[str, WatchedPlayer], models: Mapping[str, ShownModel]) -> flask.Blueprint:
    """Returns the page, for the application of `game.server`, whose guards then cover it."""
    page = flask.Blueprint("page", __name__, static_folder="static", static_url_path="/static")

    @page.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = _POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @page.errorhandler(InputError)
    def bad_input(error: InputError) -> tuple[Json, int]:
        return {"error": "bad_request", "message": str(error)}, 400

    @page.get("/")
    def index() -> flask.Response:
        return page.send_static_file("index.html")

    @page.get("/api/page/choices")
    def choices() -> Json:
        return {
            "rules": RULES,
            "stages": SCORED_STAGES,
            "players": list(players),
            "models": [{"name": name, **model.about()} for name, model in models.items()],
            "max_side": MAX_SIDE,
            "max_actions": MAX_ACTIONS,
        }

    @page.post("/api/page/maze")
    @in_32_bits
    def maze() -> Json:
        request = read_body(_MazeRequest)
        return board_of(stage_maze(request.stage, request.seed))

    @page.post("/api/page/play")
    @in_32_bits
    def play() -> Json:
        request = read_body(_PlayRequest)
        return persons_game(stage_maze(request.stage, request.seed), request.actions, gave_up=request.gave_up)

    @page.post("/api/page/watch")
    @in_32_bits
    def watch() -> Json:
        request = read_body(_WatchRequest)
        return _chosen(players, request.player, "player").game(request.stage, request.seed)

    @page.post("/api/page/check")
    def check() -> Json:
        return _checked_map(read_body(_MapRequest).map)

    @page.post("/api/page/predict")
    @in_32_bits
    def predict() -> Json:
        request = read_body(_PredictRequest)
        model = _chosen(models, request.model, "model")
        checked = _checked_map(request.map)
        if checked["fault"]:
            refuse(400, "bad_map", **checked["fault"])
        if not set(request.actions) <= set(ACTION_WORDS):
            raise InputError(f"the actions are {', '.join(ACTION_WORDS)}")
        return model.along(checked["map"], request.actions)

    return page


def _chosen(offered: Mapping[str, T], number: int, kind: str) -> T:
    if number >= len(offered):
        raise InputError(f"there is no {kind} number {number}")
    return list(offered.values())[number]


def _checked_map(text: str) -> Json:
    """Returns the `map`, if the text has the shape of one, and its `fault`, if any, with the place.

    `under_start` is the symbol that S is taken to hide, such as the other end of a lone pit.
    """
    aligned = None
    try:
        if len(text) > _MAX_MAP_CHARACTERS:
            raise InputError(f"the text has {len(text):,} characters, but the page takes {_MAX_MAP_CHARACTERS:,}")
        aligned = aligned_map(text)
        maze = parse_map(aligned)
    except InputError as error:
        fault: Json = {"message": str(error).removesuffix(FOREIGN_HINT)}
        if isinstance(error, MapFault):
            fault["cells"] = error.cells
            if error.line is not None:
                fault["line"] = error.line
                fault["lines"] = cut_out(text)[0].split("\n")[: error.line + 1]
        return {"map": aligned, "fault": fault}
    return {"map": aligned, "fault": None, "under_start": SYMBOLS[maze.tiles[*maze.start]].strip()}
