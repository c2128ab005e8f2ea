import io
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import maze_jax
from maze_jax.api.playing import choose_mazes
from maze_jax.env import Gear, Split, split_of
from maze_jax.env.paths import transitions
from maze_jax.env.winning import Goal
from maze_jax.game.mazes import generated_mazes
from maze_jax.game.players import RandomPlayer
from maze_jax.main import main
from maze_jax.trees import stack
from maze_jax.world.data.family_mazes import FamilyMazes
from maze_jax.world.playing.search import shortest_win
from tests.game.players import CORRIDOR, Scripted, corridor_bundle, write_bundle
from tests.support import read_lines

FLASHLIGHT = {"flashlight": {"enabled": True, "charges": 2}}


def test_a_player_hears_what_the_published_agents_heard_and_no_more():
    player = Scripted(["look_right"])
    maze_jax.play(corridor_bundle(systems=FLASHLIGHT), player)
    assert player.heard[:2] == [
        {
            "actions": ["up", "down", "left", "right", "look_up", "look_down", "look_left", "look_right"],
            "info": {"pits_cycles": 0, "pits_cycle_len": 0, "rivers": 0},
            "inventory": {"key": False, "treasure": False, "flashlight": 2},
            "task_meta": {"board": {"n": 1, "m": 3}, "start": {"row": 0, "col": 0}},
        },
        {
            "text": "You shine the flashlight right and see a key.",
            "inventory": {"key": False, "treasure": False, "flashlight": 1},
        },
    ]


def test_scores_follow_the_formula_up_to_the_cut_off():
    steps = [5, 6, 7, 10, 11, 50, 51]
    report = maze_jax.play([corridor_bundle(10)] * 7, Scripted(*(["up"] * (count - 3) for count in steps)))
    points = [100, 100, 100, 49, 100 * (7 / 11) ** 2, 1.96, 0]
    assert [game.rhae70 for game in report.games] == pytest.approx(points)
    assert [len(game.actions) for game in report.games] == [5, 6, 7, 10, 11, 50, 50]
    assert (report.rhae70, report.success, report.good) == pytest.approx((np.mean(points), 4 / 7, 1 / 7))
    assert (report.wins, report.errors, report.split) == (6, 0, "given")
    assert report.games[-1].cause == "cut off at 5 times the budget"
    assert report.rhae70_interval is None  # Seven games, but one layout.


def test_each_winnable_maze_counts_once():
    walled = "+---+---+---+\n| S   K | T  \n+---+---+---+"
    blastable = maze_jax.parse_map(walled).replace(grenades=maze_jax.Gear.of((0, 1), 1))
    blastable = blastable.replace(tiles=np.int8([[1, 0, 2]]))
    scripts = [[], [], [], [ValueError()], [ValueError()]]
    report = maze_jax.play([CORRIDOR, CORRIDOR, CORRIDOR, walled, blastable], Scripted(*scripts))
    assert [game.won for game in report.games] == [True] * 3 + [False] * 2
    assert (report.rhae70, report.repeats, report.unwinnable) == (pytest.approx(50), 2, 1)
    assert "fewer than" in report.to_dict()["no_interval"]


def test_saved_games_are_refused_after_an_edit_to_a_module_that_the_player_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_way.py").write_text("WAY = 'right'")
    (tmp_path / "my_walker.py").write_text("from my_way import WAY\nclass Walker:\n    begin = act = lambda *_: WAY")
    maze_jax.play(CORRIDOR, "my_walker:Walker", save=tmp_path / "games.jsonl")
    (tmp_path / "my_way.py").write_text("WAY = 'left'")
    with pytest.raises(maze_jax.InputError, match="changed"):
        maze_jax.play(CORRIDOR, "my_walker:Walker", save=tmp_path / "games.jsonl")


def test_a_failing_player_loses_only_that_game():
    scripts = [
        ["right", KeyError("oops")],
        [SystemExit(1)],
        ["jump"] * 20,
        ["bomb_up", None, 3, ["up"], "UP"] * 3 + ["right"] + ["jump"] * 19,
    ]
    report = maze_jax.play([CORRIDOR] * 4, Scripted(*scripts))
    raised, exited, invalid, recovered = report.games
    assert "KeyError: 'oops'" in raised.cause and raised.actions == ["right"]
    assert "SystemExit" in exited.cause
    assert invalid.cause == "20 invalid actions in a row, the last being 'jump'"
    assert (recovered.actions, recovered.invalid_actions, recovered.rhae70) == (["right"] * 3, 34, 100)
    assert (report.rhae70, report.errors) == (25, 3)


def test_games_keep_the_order_of_the_files_and_are_scored_by_group(cli, tmp_path):
    files = [write_bundle(tmp_path / f"b/{size}.json", 100, columns=size) for size in (8, 3, 7, 4, 6)]
    files.insert(1, write_bundle(tmp_path / "a/lit.json", 2, FLASHLIGHT))
    result = cli("play", *files, "--player=tests.game.players:Scripted", "--json").json
    assert [game["source"] for game in result["games"]] == list(map(str, files))
    assert [len(game["actions"]) for game in result["games"]] == [8, 3, 3, 7, 4, 6]
    by_group = {name: (group["count"], group["success"]) for name, group in result["groups"].items()}
    assert by_group == {"classic": (5, 1), "flashlight": (1, 0)}
    assert result["folders"][str(tmp_path / "a")]["rhae70"] == pytest.approx(100 * (1.4 / 3) ** 2)
    low, high = result["rhae70_interval"]
    assert 1 < low < result["rhae70"] < high <= 100


def test_a_stack_gives_each_maze_its_own_actions_and_budget(tmp_path):
    files = [write_bundle(tmp_path / "a.json", 7, FLASHLIGHT), write_bundle(tmp_path / "b.json", 9, columns=5)]
    player = Scripted()
    report = maze_jax.play(maze_jax.read_mazes(files), player)
    assert [len(message["actions"]) for message in player.heard if "actions" in message] == [8, 4]
    assert [(game.group, game.max_steps) for game in report.games] == [("flashlight", 7), ("classic", 9)]


def test_what_a_player_prints_stays_out_of_the_results_and_it_may_draw_its_own_game(capfd, tmp_path):
    file = write_bundle(tmp_path / "a.json")
    assert main(["play", str(file), "--player=tests.game.players:Noisy", "--json", f"--out={tmp_path}/a.svg"]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["rhae70"] == 100
    assert all(f"from {source}" in err for source in ("print", "the descriptor", "a program", "the picture"))
    assert (tmp_path / "a.svg").read_text() == "[1, 3] ['right', 'right', 'right'] svg"


def test_a_game_is_drawn_in_the_true_maze():
    report = maze_jax.play([CORRIDOR] * 2, Scripted([], ["up"]))
    assert report.scene(2).cells[:4].tolist() == [[0, 0], [0, 0], [0, 1], [0, 2]]
    assert report.picture("png", 2).startswith(b"\x89PNG")


def test_the_random_player_is_uniform_and_follows_the_seed():
    def actions(seed):
        return [game.actions for game in maze_jax.play([corridor_bundle(4, columns=8)] * 2, "random", seed=seed).games]

    first = actions(1)
    assert first == actions(1) != actions(2) and first[0] != first[1]
    player = maze_jax.load_player("random")
    words = [player.begin({"actions": maze_jax.ALL_ACTIONS}), *(player.act({}) for _ in range(12_000))]
    assert all(880 < words.count(word) < 1120 for word in maze_jax.ALL_ACTIONS)


@pytest.mark.parametrize(("stage", "success", "good"), [("03", 2.52, 0.29), ("06", 1.29, 0.16)])
@pytest.mark.usefixtures("optimised")
def test_random_play_wins_at_the_games_exact_rates(shared, stage, success, good):
    mazes = maze_jax.read_mazes(shared / f"game/packs/TRAINING/S3-full/STAGE-{stage}")
    env = maze_jax.HiddenEnv.create(mazes, auto_reset=False)
    games = 100_000

    def game(key):
        def step(carry, action):
            state, scores = carry
            state, outcome = env.step(state, action)
            return (state, scores | jnp.stack([outcome.success, outcome.good])), None

        maze_key, walk_key = jax.random.split(key)
        actions = jax.random.bits(walk_key, (250,), jnp.uint8) % 4
        return jax.lax.scan(step, (env.reset(maze_key)[0], jnp.zeros(2, bool)), actions)[0][1]

    rates = np.mean(jax.jit(jax.vmap(game))(jax.random.split(jax.random.key(0), games)), 0)
    exact = np.array([success, good]) / 100
    assert np.all(np.abs(rates - exact) < 3.5 * np.sqrt(exact / games) + 5e-5), rates


def test_a_person_plays_until_the_input_ends_and_can_come_back(cli, tmp_path, monkeypatch):
    files = [write_bundle(tmp_path / f"{number}.json") for number in range(4)]

    def play(typed):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        return cli("play", *files, "--player=human", f"--save={tmp_path}/games.jsonl", "--json")

    first = play("rihgt\n" * 30 + "\n Right \r\nright\nright\nquit\nright\n")
    causes = [game["cause"] for game in first.json["games"]]
    assert causes == [None, "the player gave up", "the input ended", "the input ended"]
    assert "You pick up the key. [key]" in first.err and "Won in 3 steps" in first.err
    assert [game["won"] for game in play("right\n" * 6).json["games"]] == [True, False, True, True]


class Interrupted(RandomPlayer):
    def __init__(self, games):
        super().__init__()
        self.games = games

    def begin(self, start):
        self.games -= 1
        if self.games < 0:
            raise KeyboardInterrupt
        return super().begin(start)


def test_an_interrupted_evaluation_ends_as_an_unbroken_one(tmp_path):
    mazes = [corridor_bundle(5)] * 4
    file = tmp_path / "games.jsonl"
    with pytest.raises(KeyboardInterrupt):
        maze_jax.play(mazes, Interrupted(3), save=file, name="mine")
    file.write_bytes(file.read_bytes()[:-30])  # The third game was cut short.
    resumed = maze_jax.play(mazes, Interrupted(2), save=file, name="mine").to_dict()
    assert resumed == maze_jax.play(mazes, Interrupted(4), name="mine").to_dict()
    assert read_lines(file)[1:] == resumed["games"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"player": "tests.game.players:Scripted"}, "games of 'random'"),
        ({"seed": 1}, "seed 0, not 1"),
        ({"max_steps": 3}, "other budgets"),
        ({"mazes": [corridor_bundle(columns=4)]}, "other mazes"),
        ({"mazes": [corridor_bundle(systems=FLASHLIGHT)]}, "other mazes"),
        ({"player": RandomPlayer()}, "give name="),
    ],
)
def test_saved_games_are_never_mixed_with_others(tmp_path, change, cause):
    call = {"mazes": [corridor_bundle()], "player": "random", "save": tmp_path / "games.jsonl"}
    maze_jax.play(**call)
    before = call["save"].read_bytes()
    with pytest.raises(maze_jax.InputError, match=cause):
        maze_jax.play(**call | change)
    assert call["save"].read_bytes() == before


def test_a_changed_player_does_not_resume(tmp_path, monkeypatch):
    code = tmp_path / "changing_player.py"
    code.write_text("class Player:\n    def begin(self, message):\n        return 'right'\n    act = begin\n")
    monkeypatch.syspath_prepend(tmp_path)
    player = maze_jax.load_player("changing_player:Player")

    def play():
        return maze_jax.play(CORRIDOR, player, save=tmp_path / "games.jsonl", name="mine")

    play()
    code.write_text("# A comment.\n" + code.read_text())
    assert play().rhae70 == 100
    player.fingerprint = "other weights"
    with pytest.raises(maze_jax.InputError, match="have changed"):
        play()
    del player.fingerprint
    code.write_text(code.read_text().replace("right", "left"))
    with pytest.raises(maze_jax.InputError, match="have changed"):
        play()


def test_a_saved_result_must_follow_from_its_actions(tmp_path):
    file = tmp_path / "games.jsonl"
    maze_jax.play(CORRIDOR, Scripted(), save=file, name="mine")
    file.write_text(file.read_text().replace('"right"', '"left"', 1))
    with pytest.raises(maze_jax.InputError, match="actions of game 1"):
        maze_jax.play(CORRIDOR, Scripted(), save=file, name="mine")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("mazes", "needs --player"),
        ("mazes --player=random --workdir=run", "--workdir does not apply"),
        ("mazes --player=random --checkpoint=best", "--checkpoint does not apply"),
        ("mazes --workdir=run --save=games.jsonl", "--save does not apply"),
        ("mazes --player=random --count=3", "--count does not apply"),
        ("mazes --player=random --split=valid", "--split does not apply"),
        ("mazes --player=randm", "'randm' is not a player"),
        ("mazes --player=", "'' is not a player"),
        ("mazes --player=no_such_module:Player", "cannot load"),
        ("mazes --player=collections:Counter", "no method `begin`"),
        ("mazes --player=pathlib:os", "cannot make a player"),
        ("mazes --player=random --save=notes.txt --overwrite", "does not begin as a file of saved games"),
        ("mazes --player=random --save=mazes/games.jsonl", "is an input"),
        ("mazes/a.json --player=random --save=mazes/a.json", "is an input"),
        ("--player=random --count=100001", "at most 100,000"),
    ],
)
def test_bad_commands_are_refused_and_change_nothing(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    write_bundle(tmp_path / "mazes/a.json")
    (tmp_path / "notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    outcome = cli("play", *words.split())
    assert outcome.status == 2 and cause in outcome.err, outcome.err
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


@pytest.mark.slow
def test_stages_are_played_in_turns_with_their_own_budgets():
    family = "stage:CLASSIC/EASY/pits/4x4,stage:EXTENDED/boat/STAGE-01-4x4"
    report = maze_jax.play(None, "examples.wary_player:WaryPlayer", family=family, count=4, split="valid")
    assert [game.group for game in report.games] == ["classic", "boat"] * 2
    assert (report.split, report.games[0].max_steps, report.errors, len(report.folders)) == ("valid", 65, 0, 2)
    assert report.wins and split_of(report.games[0].maze) == Split.VALID
    assert len({each.folder for each in choose_mazes()}) == 53


@pytest.mark.slow
def test_generated_mazes_that_nobody_can_win_are_left_out():
    mazes = [each.maze for each in choose_mazes(family="3x4-rivers", count=40)]
    assert len(mazes) == 40
    assert all(shortest_win(Goal.of(maze), np.asarray(jax.jit(transitions)(maze))) for maze in mazes)


@pytest.mark.slow
def test_a_pool_s_maze_that_nobody_can_win_is_left_out_though_it_has_a_boat(monkeypatch):
    sealed = maze_jax.parse_map("+---+---+---+\n| S   T | K |\n+   +---+---+")
    unsealed = maze_jax.parse_map("+---+---+---+\n| S   T   K |\n+   +---+---+")
    pool = stack([maze.replace(boat=Gear.of()) for maze in (sealed, unsealed)])
    monkeypatch.setattr(
        "maze_jax.game.mazes.family_mazes", lambda *_: FamilyMazes(mazes=pool, names=["pool"] * 2, configs=[None] * 2)
    )
    [chosen] = generated_mazes(["3x3-keys"], 1, Split.TEST, 0)
    np.testing.assert_array_equal(chosen.maze.sides, unsealed.sides)
