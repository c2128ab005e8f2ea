import collections
import dataclasses
import re

import chex
import jax
import numpy as np
import pytest

from maze_jax import env
from maze_jax.config.families import Family
from maze_jax.env import Side, Split
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.errors import InputError
from maze_jax.text.maps import parse_map, render_map
from maze_jax.trees import take
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import map_texts
from tests.env.plain_rules import Game

RELEASED = ("3x3-keys", "4x4-keys", "4x5-keys", "3x3-rivers", "3x4-rivers")
SMALL = (*RELEASED, "2x3-keys", "3x2-rivers", "2x3-pits", "2x3-varied", "5x5-pits", "5x5-varied", "5x4-rivers")
STREAM = Stream(tuple(Family.parse(f"{name}-8step") for name in SMALL), "seq")


def sample(name, split=Split.TRAIN, count=2000, cache={}):  # noqa: B006
    if (split, count) not in cache:
        cache[split, count] = STREAM.first(count * len(SMALL), 0, split)
    return take(cache[split, count], slice(SMALL.index(name), None, len(SMALL)))


def assert_valid(text):
    game = Game(text)
    assert len(game.distances(game.at)) == len(game.cells), text
    assert len(game.exits()) == 1, text
    assert [text.count(symbol) for symbol in "SKT"] == [1, 1, 1], text
    return parse_map(text)  # It refuses a river that loops, meets a wall or lacks a mouth.


class GenerateTest(chex.TestCase):
    @chex.variants(with_jit=True, with_device=True)
    def test_one_maze_needs_no_host_callback(self):
        key, recipe = jax.random.key(1), env.recipe_for("3x3-keys")
        assert "callback" not in str(jax.make_jaxpr(env.generate)(key, recipe))
        maze = self.variant(env.generate)(key, recipe)
        chex.assert_trees_all_equal(assert_valid(render_map(maze)), jax.device_get(maze))


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_small_mazes_are_valid(name):
    walks = take(sample(name), slice(200))
    for row, text in enumerate(map_texts(walks)):
        np.testing.assert_array_equal(assert_valid(text).pits, walks.maze.pits[row])
        assert bool(re.search("[1-9]", text)) == name.endswith("pits")
        assert name.endswith("varied") or ("m" in text) == name.endswith("rivers")


@pytest.mark.slow
def test_crowded_mazes_are_valid_and_have_every_mechanic():
    families = tuple(Family.parse(f"{size}-crowded-1step") for size in ("4x4", "2x8", "6x5"))
    texts = map_texts(Stream(families, "seq").first(300, 0, Split.TRAIN))
    for text in texts:
        assert_valid(text)
        assert {*"SKTEm12"} <= set(text)
    assert any("7" in text for text in texts)


@pytest.mark.slow
def test_the_largest_mazes_are_valid_and_as_dense_as_small_ones():
    names = ("64x64-rivers", "64x64-pits", "2x64-keys", "64x3-rivers")
    texts = map_texts(Stream(tuple(Family.parse(f"{name}-1step") for name in names), "seq").first(8, 0, Split.TEST))
    mazes = [assert_valid(text) for text in texts]
    assert 12 <= 64 * 64 / texts[0].count("m") <= 16
    assert np.sum(mazes[0].sides == Side.WALL) / 2 == round(0.75 * 63 * 63)


@pytest.mark.parametrize(
    ("name", "walls", "arrows", "distances"),
    [
        ("3x3-keys", {1: 1}, {0: 1}, (3.0, 2.6, 2.7)),
        ("4x4-keys", {7: 1}, {0: 1}, (5.2, 5.4, 4.6)),
        ("4x5-keys", {12: 1}, {0: 1}, (6, 6.7, 5.7)),
        ("3x3-rivers", {0: 1}, {2: 1}, (2, 2, 2.6)),
        ("3x4-rivers", {2: 0.08, 3: 0.34, 4: 0.29, 5: 0.19, 6: 0.1}, {2: 0.52, 3: 0.48}, (4.1, 3.6, 3.5)),
    ],
)
def test_released_families_match_their_statistics(name, walls, arrows, distances):
    walks = sample(name)
    texts = map_texts(walks)

    def shares(values):
        return {value: count / len(texts) for value, count in collections.Counter(values).items()}

    assert shares(np.sum(walks.maze.sides == Side.WALL, (1, 2, 3)) // 2) == pytest.approx(walls, abs=0.04)
    assert shares(len(re.findall(r"[<>^v]", text)) for text in texts) == pytest.approx(arrows, abs=0.05)
    assert all(("E" in text) == (name == "4x5-keys") for text in texts)
    legs = []
    for game in map(Game, texts):
        from_key, chest = game.distances(game.find("K")), game.find("T")
        legs.append((from_key[game.at], from_key[chest], game.distances(chest)[game.exits()[0]]))
    np.testing.assert_allclose(np.mean(legs, 0), distances, atol=0.25)
    assert name == "3x3-rivers" or np.min(legs, 0)[2] >= 2


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("3x3-keys", (0.410, 0.336, 0.232, 0.159)),
        ("4x4-keys", (0.441, 0.392, 0.295, 0.198)),
        ("3x4-rivers", (0.491, 0.376, 0.280, 0.195)),
    ],
)
def test_walks_end_where_they_began_as_often_as_released_ones(name, released):
    walks, returns = sample(name), []
    for actions, game in zip(walks.actions, map(Game, map_texts(walks)), strict=True):
        start = game.at
        returns.append([game.play(ACTION_WORDS[action]) and game.at == start for action in actions])
    # The released figures are good to 0.03, and ours to 0.02.
    np.testing.assert_allclose(np.mean(returns, 0)[[0, 1, 3, 7]], released, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_splits_share_no_layout_and_none_is_empty(name):
    train, valid, test = ({re.sub("[SKTE]", " ", text) for text in map_texts(sample(name, split))} for split in Split)
    assert valid and test and not (train & valid or train & test or valid & test)
    if name == "3x3-keys":
        assert len(train | valid | test) == 144
        assert 0.75 <= len(train) / 144 <= 0.85


@pytest.mark.slow
def test_the_split_of_a_layout_is_pinned_and_ignores_the_canvas():
    for split in Split:
        walks = sample("3x4-rivers", split)
        assert set(np.array(jax.jit(jax.vmap(env.split_of))(walks.maze))) == {split}
        assert env.split_of(parse_map(map_texts(take(walks, slice(1)))[0])) == split
    room = ["+---+---+---+", "| S       K |", "+   +---+   +", "| T         |", "+---+---+---+"]
    splits = []
    for line, column in [(0, 1), (0, 5), (0, 9), (1, 12), (3, 12), (4, 9), (4, 5), (4, 1), (3, 0), (1, 0)]:
        gap = 1 if line % 2 else 3
        opened = room[line][:column] + " " * gap + room[line][column + gap :]
        splits.append(int(env.split_of(parse_map("\n".join([*room[:line], opened, *room[line + 1 :]])))))
    assert splits == [0, 0, 0, 0, 0, 0, 1, 2, 0, 0]


@pytest.mark.parametrize(
    ("name", "cause"), [("2x2-keys", "split could be empty"), ("65x3-keys", "too large"), ("3x3", "not a maze family")]
)
def test_an_impossible_family_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        env.recipe_for(name)


@pytest.mark.slow
def test_a_position_walk_never_wins_and_a_goal_seeking_one_often_does():
    stream = Stream((Family.parse("3x3-keys-30step"),), "seq", "goal")
    wins = {}
    for task in ("seq", "text"):
        walks = dataclasses.replace(stream, task=task).first(300, 0, Split.TRAIN)
        wins[task] = np.mean(jax.jit(jax.vmap(env.rollout))(walks.maze, walks.actions).states.won[:, -1])
    assert wins["seq"] == 0 and wins["text"] > 0.5
