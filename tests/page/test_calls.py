"""The page's calls, without a browser."""

import chex
import numpy as np
import pytest

import maze_jax
from maze_jax.api.playing import choose_mazes
from maze_jax.api.serving import GameServer
from maze_jax.errors import InputError
from maze_jax.game.catalog import Catalog
from maze_jax.game.mazes import mazes_digest
from maze_jax.game.server import create_app
from maze_jax.game.session import Session
from maze_jax.page.games import WatchedPlayer, persons_game, stage_maze
from maze_jax.page.predictions import MAX_ACTIONS, ShownModel
from maze_jax.page.routes import page_blueprint
from maze_jax.page.steps import board_of, replay
from tests.game.players import CORRIDOR, Scripted
from tests.support import RIVER_MAP, TINY, compilations, config_for, untrained_run

STAGE = "CLASSIC/EASY/rivers/4x4"
PITS = "+---+---+---+\n| S   1   2 |\n+---+---+---+"


def shown_model(run):
    stored = run._stored
    return ShownModel(stored.task.predictor, stored.weights.trainable)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return maze_jax.load_run(untrained_run(tmp_path_factory.mktemp("run"), config_for("seq", TINY)))


@pytest.fixture(scope="module")
def client(run):
    app = create_app(Catalog())
    broken = WatchedPlayer(Scripted(["up", ValueError("broken")]))
    app.register_blueprint(page_blueprint({"broken": broken}, {"tiny": shown_model(run)}))
    return app.test_client()


def post(client, call, **fields):
    return client.post(f"/api/page/{call}", json=fields)


@pytest.mark.parametrize(
    ("map_text", "actions", "route"),
    [
        (RIVER_MAP, "up", [(0, 0)]),
        (RIVER_MAP, "right", [(0, 0), (0, 1), (1, 1), (1, 2)]),
        (RIVER_MAP, "right up", [(1, 2), (2, 2)]),
        (PITS, "right", [(0, 0), (0, 1), (0, 2)]),
        (CORRIDOR, "right right right left", [(0, 2), (0, 3)]),
    ],
)
def test_a_route_follows_the_current_the_pit_and_the_way_out(map_text, actions, route):
    assert replay(Session(maze_jax.parse_map(map_text)), actions.split())[-1].route == route


def test_the_map_and_the_budget_are_told_only_at_the_end():
    maze = maze_jax.parse_map(CORRIDOR).replace(budget=np.int32(4))
    game = persons_game(maze, ["up", "right"], gave_up=False)
    assert set(game) == {"opening", "steps"}
    assert set(game["opening"]["task_meta"]) == {"board", "start"}
    assert set(game["steps"][1]) == {"action", "text", "event", "drift", "inventory"}

    won = persons_game(maze, ["up", "right", "right", "right"], gave_up=False)
    assert won["result"] == {"won": True, "cause": None, "budget": 4, "score": pytest.approx(49)}
    assert won["board"]["map"] == CORRIDOR
    cut_off = persons_game(maze, ["up"] * 18 + ["right"] * 3, gave_up=False)
    assert (len(cut_off["steps"]), cut_off["result"]["score"]) == (20, 0)


@pytest.mark.slow
def test_a_maze_is_the_one_that_play_and_show_choose():
    stage = "CLASSIC/MEDIUM/rivers+pits/5x5"
    played = choose_mazes(family=f"stage:{stage}", count=1, seed=0)[0].maze
    shown = maze_jax.show(player="random", actions=["up"]).maze
    assert mazes_digest([stage_maze(stage, 0)]) == mazes_digest([played]) == mazes_digest([shown])


@pytest.mark.slow
def test_cycles_of_pits_are_told_apart():
    maze = stage_maze("CLASSIC/EASY/pits/4x6", 0)
    cycles = {(row, column): cycle for row, column, cycle in board_of(maze)["pits"]}
    assert sorted(cycles.values()) == [0, 0, 1, 1]
    for (row, column), cycle in cycles.items():
        leads_to = maze.pits[maze.tiles[row, column] - maze_jax.env.Tile.PIT + 1]
        assert cycles[tuple(leads_to.tolist())] == cycle


@pytest.mark.slow
def test_a_player_that_raises_loses_its_game(client):
    game = post(client, "watch", stage=STAGE, seed=0).json
    assert (len(game["steps"]), game["beliefs"], game["result"]["won"]) == (1, [], False)
    assert "ValueError: broken" in game["result"]["cause"]


@pytest.mark.slow
def test_positions_and_memory_are_those_of_the_library(client, run):
    actions = ["right", "left", "up"]
    post(client, "predict", map=RIVER_MAP, actions=actions[:1])
    with compilations() as compiled:
        walk = post(client, "predict", map=RIVER_MAP, actions=actions).json
    assert not compiled["requests"]

    records = [maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), actions[:length]) for length in (1, 2, 3)]
    for step, record, answer in zip(walk["steps"], records, run.predict(records), strict=True):
        assert f"<POS>{step['answer']}</POS>" == answer
        assert f"<POS>{tuple(step['route'][-1])}</POS>" == record["target"]
        assert step["is_right"] == (answer == record["target"])
    channels = np.moveaxis(np.array(walk["memory"]["channels"]), 0, -1)
    chex.assert_trees_all_close(channels, run.frames(records[-1])[-1], atol=0.006)


@pytest.mark.slow
def test_a_sentence_is_predicted_without_being_heard(tmp_path):
    config = config_for("text", {"model.name": "tests.page.parrot:Parrot"})
    run = maze_jax.load_run(untrained_run(tmp_path, config), trust_code=True)
    walk = shown_model(run).along(CORRIDOR, ["up", "up", "right"])
    assert [step["is_right"] for step in walk["steps"]] == [False, True, False]
    assert walk["steps"][2]["answer"] == walk["steps"][1]["text"]
    assert (walk["belief"], walk["memory"]) == (None, None)


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        (CORRIDOR.replace("K", "?"), "unknown symbol '?' in cell (0, 1)", {"line": 2}),
        (f"My maze:\n\n{CORRIDOR}---+", "ragged", {"line": 3}),
        (CORRIDOR.replace("T", "K"), "two K", {"cells": [[0, 1], [0, 2]]}),
        (CORRIDOR.replace("|", " "), "2 gaps", {"cells": [[0, 0], [0, 2]]}),
        (RIVER_MAP.replace("m", " "), "without a mouth", {"cells": [[1, 2]]}),
        (PITS.replace("2", "4"), "without a gap", {"cells": [[0, 1], [0, 2]]}),
        ("+---" * 17 + "+\n| S" + " " * 65 + "|\n" + "+---" * 17 + "+", "takes 16 a side", {}),
        ("+---+\n" * 5000, "takes 20,000", {}),
        ("README.md", "there is no map", {}),
        ("+---+\n| \ud800 |\n+---+", "unknown symbol", {"line": 2}),
    ],
    ids=range(10),
)
def test_a_bad_map_is_pointed_at(client, text, words, place):
    fault = post(client, "check", map=text).json["fault"]
    assert words in fault["message"] and "--config" not in fault["message"]
    assert place.items() <= fault.items()
    assert post(client, "predict", map=text).json == {"error": "bad_map", **fault}


def test_a_map_may_be_pasted_with_its_surroundings(client):
    lines = [f"    {line}".rstrip() for line in RIVER_MAP.split("\n")]
    pasted = "\r\n".join(["\ufeff```", "<MAP>", *lines, "</MAP>", "<ACT>up</ACT>", "```", ""])
    assert post(client, "check", map=pasted).json == {"map": RIVER_MAP, "fault": None, "under_start": ""}


def test_no_request_names_code_or_a_path(client, run):
    refused = [
        post(client, "predict", map=CORRIDOR, model=run.workdir),
        post(client, "predict", map=CORRIDOR, model=1),
        post(client, "predict", map=CORRIDOR, model=-1),
        post(client, "watch", stage=STAGE, seed=0, player="tests.game.players:Scripted"),
        post(client, "watch", stage=STAGE, seed=0, player=1),
        post(client, "maze", stage=f"{run.workdir}/run.json", seed=0),
        post(client, "play", stage=f"{STAGE},tests.game.players:corridor_bundle", seed=0),
    ]
    assert [response.status_code for response in refused] == [400] * len(refused)
    assert client.get("/static/../routes.py").status_code == 404


def test_inputs_are_bounded(client):
    assert post(client, "predict", map=CORRIDOR, actions=["up"] * (MAX_ACTIONS + 1)).status_code == 400
    assert post(client, "predict", map=CORRIDOR, actions=["bomb_up"]).status_code == 400
    assert post(client, "play", stage=STAGE, seed=2**32).status_code == 400
    assert post(client, "play", stage=STAGE, seed=0, actions=["up"] * 20_000).status_code == 413


def test_the_page_runs_only_its_own_files_and_answers_no_other_site(client):
    with client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) as page:
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert (
        client.post("/api/page/check", json={"map": ""}, headers={"Origin": "https://site.example"}).status_code == 403
    )


def test_what_the_page_cannot_offer_is_refused_before_it_listens(tmp_path):
    files = {"data.foreign": True, "data.train_files": "train.jsonl", "data.valid_files": "valid.jsonl"}
    foreign = untrained_run(tmp_path, config_for("seq", TINY, files))
    with pytest.raises(InputError, match="needs our rules"):
        GameServer(runs=[str(foreign)])
    with pytest.raises(InputError, match="plays at the terminal"):
        GameServer(players=["human"])
