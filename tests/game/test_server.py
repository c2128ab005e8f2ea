import concurrent.futures
import http.client
import json
import subprocess
import sys

import pytest

from maze_jax.game.catalog import Catalog
from maze_jax.game.server import create_app
from tests.game.players import corridor_bundle, write_bundle
from tests.support import ROOT, read_lines


@pytest.fixture
def folder(tmp_path):
    write_bundle(tmp_path / "served/stage/0001.json")
    return tmp_path / "served"


@pytest.fixture
def client(folder):
    return create_app(Catalog(folder)).test_client()


def start(client, /, path="stage/0001.json", headers=None, **fields):
    return client.post("/api/start", json={"path": path, "agent": "test", **fields}, headers=headers)


def step(client, game_id, action, **fields):
    return client.post("/api/step", json={"id": game_id, "action": action, **fields})


def refusal(response):
    return response.status_code, response.json["error"]


def test_the_games_transcripts_are_reproduced(shared):
    client = create_app(Catalog(shared / "game/packs")).test_client()
    games = read_lines(shared / "game/transcripts.jsonl")
    assert len(games) == 18
    for game in games:
        opening = start(client, game["path"]).json
        game_id = opening.pop("id")
        assert opening == game["start"]
        for told in game["steps"]:
            formal = told["formal"]
            assert step(client, game_id, told["action"]).json == {
                "text": told["text"],
                "done": "exited" in formal["events"],
                "formal": formal,
                "map": opening["map"],
                **{key: formal[key] for key in ("status", "observe", "events", "inventory")},
            }


def test_play_goes_on_after_the_budget_and_after_a_win(client):
    game_id = start(client, "stage", seed=None, lang="en", client="api").json["id"]
    replies = [step(client, game_id, action).json for action in ["up"] * 12 + ["right"] * 3 + ["left"]]
    assert [reply["done"] for reply in replies] == [False] * 14 + [True, False]
    assert replies[-1]["text"] == "You went left and stepped on an empty tile."
    assert client.get("/api/session", query_string={"id": game_id}).json == {
        "id": game_id,
        "lang": "en",
        "inventory": {"key": True, "treasure": True},
        "map": "+ . + . + . +\n. S .   .   .\n+ . + . + . +",
        "actions": ["up", "down", "left", "right"],
    }
    assert "monolith" in client.get("/api/description").json["description"]


def test_a_repeated_seq_takes_no_step(client):
    game_id = start(client).json["id"]
    first = step(client, game_id, "right", seq=0).json
    assert step(client, game_id, "right", seq=0).json == first == step(client, game_id, "left", seq=-1).json
    assert step(client, game_id, "jump", seq=1).status_code == 400
    assert step(client, game_id, "right", seq=1).json["events"] == ["opened_treasure"]


def test_errors_are_the_games_own(client):
    game_id = start(client).json["id"]
    assert refusal(start(client, agent=" ")) == refusal(client.post("/api/start")) == (400, "missing_agent")
    assert refusal(step(client, game_id, None)) == (400, "no_action")
    assert refusal(step(client, "x", "up")) == refusal(step(client, [], "up")) == (404, "no_session")
    assert refusal(client.get("/api/session")) == (404, "no_session")
    assert refusal(client.get("/api/other")) == (404, "not_found")
    for action in ("bomb_up", ["up"]):
        response = step(client, game_id, action)
        assert response.status_code == 400
        assert response.json == {"error": "bad_action", "action": action, "allowed": ["down", "left", "right", "up"]}
    for body in (b"{", b"[]", b"\xff", b"[" * 50_000, b'{"seed": "x"}'):
        assert refusal(client.post("/api/start", data=body)) == (400, "bad_request")
    assert start(client, agent="x" * 70_000).status_code == 413


def test_nothing_outside_the_folder_is_read(client, folder, tmp_path):
    outside = write_bundle(tmp_path / "served-too/0001.json")
    (folder / "link.json").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    (folder / "links").mkdir()
    (folder / "links/0001.json").symlink_to(outside)
    (folder / "links/base.cfg").symlink_to(outside)
    (folder / "damaged.json").write_text('{"format": "labyrinth.bundle.v1"}')
    (folder / "other.json").write_text("[1, 2]")
    escapes = ["../served-too/0001.json", "..\\served-too", str(outside), "link.json", "linked", "links", "*/*.json"]
    for path in [*escapes, "damaged.json", "other.json", "absent", "", "a\0b", "a" * 5000, "\ud800", None, 3]:
        for seed in (None, 1):
            response = start(client, path, seed=seed)
            assert (response.status_code, response.json) == (400, {"error": "bad_path"}), path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:9000"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "site.example:8000", "Origin": "http://site.example:8000"}, 403),
        ({"Host": "site.example:8000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_other_sites_pages_are_ignored(client, headers, status):
    assert start(client, headers=headers).status_code == status
    assert client.get("/api/description", headers=headers).status_code == status


def test_a_public_server_answers_programs_by_any_name_but_not_pages(folder):
    client = create_app(Catalog(folder), "0.0.0.0").test_client()
    assert start(client, headers={"Host": "lab.example"}).status_code == 200
    assert start(client, headers={"Host": "lab.example", "Origin": "http://lab.example"}).status_code == 403


def test_the_game_that_has_waited_longest_is_dropped(folder):
    client = create_app(Catalog(folder), max_games=2).test_client()
    ids = [start(client).json["id"] for _ in range(2)]
    step(client, ids[0], "up")
    ids.append(start(client).json["id"])
    assert [step(client, game_id, "up").status_code for game_id in ids] == [200, 404, 200]


def test_a_bundle_may_show_its_map_or_hide_its_counts(client, folder):
    write_bundle(folder / "open.json", debug=True, hide_info=True)
    opening = start(client, "open.json").json
    assert (opening["info"], opening["task_meta"]["debug"]) == (None, True)
    assert opening["map"].splitlines()[1] == "| S   K   T  "
    step(client, opening["id"], "right")
    assert step(client, opening["id"], "right").json["map"].splitlines()[1] == "|         S  "


@pytest.mark.slow
def test_a_seed_generates_from_a_stage_a_base_config_or_the_first_bundle(client, folder):
    def config(rows, budget):
        return {"board": {"n": rows, "m": 5}, "metadata": {"max_steps": budget, "debug": True}, "systems": {}}

    def opening(seed):
        reply = start(client, "stage", seed=seed).json
        return reply["task_meta"]["board"]["n"], reply["task_meta"]["max_steps"], reply["map"]

    (folder / "stage/0000.json").write_text(json.dumps(corridor_bundle() | {"config": config(4, 44)}))
    assert opening(0)[:2] == (4, 44)
    assert opening(0) == opening(0) != opening(2**40 + 1)
    (folder / "stage/base.cfg").write_text(json.dumps(config(5, 55), indent=1))
    assert opening(0)[:2] == (5, 55)
    assert opening(None)[0] == 1

    stages = create_app(Catalog()).test_client()
    reply = start(stages, "EXTENDED/grenades/STAGE-01-4x4").json
    assert (reply["task_meta"]["max_steps"], reply["actions"][-1]) == (55, "bomb_right")
    assert refusal(start(stages, "stage/0001.json")) == (400, "bad_path")


@pytest.mark.slow
def test_the_command_serves_concurrent_games_on_loopback(folder, cli):
    command = [sys.executable, "-m", "maze_jax.main", "serve", folder, "--port=0", "--json"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = json.loads(server.stdout.readline())
            assert address["host"] == "127.0.0.1"

            def post(call, **fields):
                connection = http.client.HTTPConnection("127.0.0.1", address["port"], timeout=60)
                connection.request("POST", f"/api/{call}", json.dumps(fields))
                reply = json.load(connection.getresponse())
                connection.close()
                return reply

            def play(wasted):
                game_id = post("start", path="stage", agent="test")["id"]
                return [post("step", id=game_id, action=word)["done"] for word in ["up"] * wasted + ["right"] * 3]

            with concurrent.futures.ThreadPoolExecutor(8) as threads:
                assert list(threads.map(play, range(8))) == [[False] * (wasted + 2) + [True] for wasted in range(8)]
                game_id = post("start", path="stage", agent="test")["id"]
                retries = threads.map(lambda _: post("step", id=game_id, action="right", seq=1), range(8))
                assert [reply["events"] for reply in retries] == [["picked_key"]] * 8

            taken = cli("serve", folder, f"--port={address['port']}")
            assert taken.status == 2 and "cannot listen" in taken.err
        finally:
            server.terminate()
    assert cli("serve", folder / "absent").status == 2
