"""The game's own generator. All but the slow tests share one compiled program."""

import json

import chex
import jax
import msgspec
import numpy as np
import pytest

import maze_jax
from benchmarks import stages as comparison
from benchmarks.shortest_wins import NO_WIN, shortest_wins
from maze_jax import InputError, platforms
from maze_jax.env import Side, Split, Tile, split_of
from maze_jax.env.cells import MOVES, is_arrow
from maze_jax.env.stages import (
    SCORED_STAGES,
    STAGES,
    bundle_settings,
    generate_stage,
    placement,
    settings_at,
    stack_settings,
    stage_mazes,
    stages_named,
)
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.env.stages.winnable import can_be_won
from maze_jax.text.map_checks import check_mazes
from maze_jax.trees import take

NAMES = list(STAGES)
EACH = 12


@pytest.fixture(scope="module")
def mazes():
    return stage_mazes(NAMES, EACH * len(NAMES))


def of_stages(mazes, prefix=""):
    """Yields each maze of the matching stages, cut to its board, with its stage's config."""
    for row in range(len(mazes.tiles)):
        name = NAMES[row % len(NAMES)]
        if name.startswith(prefix):
            maze = take(mazes, row)
            board = tuple(map(slice, maze.size))
            yield maze.replace(sides=maze.sides[board], tiles=maze.tiles[board]), STAGE_CONFIGS[name]


def is_river(tiles):
    return is_arrow(tiles) | (tiles == Tile.MOUTH)


def bundle_with(rows=4, columns=4, **systems):
    return {"config": {"metadata": {"max_steps": 40}, "board": {"n": rows, "m": columns}, "systems": systems}}


def test_mazes_are_well_formed_and_have_what_their_stage_asks_for(mazes):
    check_mazes(mazes)
    for maze, config in of_stages(mazes):
        systems = config.systems
        assert (*maze.size, maze.budget) == (config.board.n, config.board.m, config.metadata.max_steps)
        assert np.sum(maze.sides == Side.EXIT) == 1 and maze.tiles[*maze.start] == Tile.EMPTY
        counts = [np.sum(maze.tiles == tile) for tile in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY)]
        assert counts == [1, 1, systems.exit_key]
        assert maze.tiles[0, 0] not in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY)
        assert (maze.boat.enabled, maze.grenades.enabled) == (systems.boats.enabled, systems.grenades.enabled)
        assert maze.flashlight.count == systems.flashlight.charges * systems.flashlight.enabled

        pits = systems.pits_cfg
        assert np.sum(maze.tiles >= Tile.PIT) == pits.enabled * pits.cycles * pits.cycle_len
        for number in range(np.sum(maze.tiles >= Tile.PIT)):
            is_last = (number + 1) % pits.cycle_len == 0
            assert maze.tiles[*maze.pits[number + 1]] - Tile.PIT == number + 1 - is_last * pits.cycle_len

        area = maze.tiles.size * systems.rivers.density * systems.rivers.enabled
        assert int(0.75 * area) <= is_river(maze.tiles).sum() <= 2 * area


def test_walls_stop_at_their_targets_and_never_part_a_river(mazes):
    reached = []
    for maze, config in of_stages(mazes, "CLASSIC"):
        targets = config.systems.walls
        river = is_river(maze.tiles)
        sides = np.append(maze.sides[:-1, :, 1], maze.sides[:, :-1, 3])
        wet_ends = np.append(river[:-1].astype(int) + river[1:], river[:, :-1].astype(int) + river[:, 1:])
        open_land = np.sum((sides == Side.OPEN) & (wet_ends == 0))
        bank_walls = np.sum((sides == Side.WALL) & (wet_ends == 1))
        assert not np.any((sides == Side.WALL) & (wet_ends == 2))
        if np.any((sides == Side.WALL) & (wet_ends == 0)):  # The last wall was still wanted.
            assert 2 * (open_land + 1) / np.sum(~river) > targets.target_mean_degree
        if river.any():
            assert (bank_walls - 1) / river.sum() < targets.target_mean_river_walls
            reached.append(bank_walls / river.sum() >= targets.target_mean_river_walls)
        else:  # A spanning tree stays, however low the target.
            assert open_land == max(river.size - 1, int(targets.target_mean_degree * river.size / 2))
    assert np.mean(reached) > 0.7


def test_the_exit_keeps_away_from_the_start_and_the_objects(mazes):
    for maze, _ in of_stages(mazes, "CLASSIC"):
        exit_cell = np.argwhere(maze.sides == Side.EXIT)[0, :2]
        objects = np.argwhere((maze.tiles >= Tile.KEY) & (maze.tiles <= Tile.EXIT_KEY))
        assert np.abs(objects - exit_cell).sum(1).min() > 1 and np.any(exit_cell != maze.start)


def test_every_maze_can_be_won_and_only_with_its_boat_or_grenades(mazes):
    assert np.all(shortest_wins(mazes) > 0)
    for name in ("boat", "grenades"):
        with_gear = take(mazes, getattr(mazes, name).cell[:, 0] >= 0)
        assert len(with_gear.tiles) > 7 * EACH
        assert np.all(shortest_wins(with_gear.replace(**{name: None})) == NO_WIN)
    for maze, _ in of_stages(mazes, "EXTENDED/boat"):
        *cell, _ = np.argwhere(maze.sides == Side.EXIT)[0]
        arrows = np.argwhere(is_arrow(maze.tiles))
        fed = (arrows + MOVES[maze.tiles[*arrows.T] - Tile.RIVER]).tolist()
        assert cell == next(arrow for arrow in arrows.tolist() if arrow not in fed)


@pytest.mark.parametrize(("key", "chest", "exit_cell", "won"), [(1, 3, 2, True), (3, 1, 2, False), (1, 3, 0, False)])
def test_a_win_takes_its_things_in_an_order_that_one_way_moves_allow(key, chest, exit_cell, won):
    moves = np.array([[0, 0, 0, 1], [1, 1, 0, 2], [2, 2, 2, 3], [3, 3, 2, 3]])  # Nothing leads back from 2 to 1.
    things = np.array([key, chest, -1, -1, -1])
    assert jax.jit(can_be_won, static_argnums=4)(np.stack([moves] * 4), things, 0, exit_cell, (1, 4)) == won


def test_the_long_walk_visits_cells_as_its_chain_says():
    # Three actions of four lead from cell 0 to cell 1, and one leads back: so cell 1 has three quarters of the visits.
    moves = np.ones((16, 4), np.int32)
    moves[:2, 0] = 0
    visits = jax.jit(placement.count_visits)(jax.random.key(0), STAGES["CLASSIC/EASY/pits/4x4"], moves, np.int32(5))
    assert visits[:, :2].sum(1).tolist() == [400 * 16] * 2 and visits[0, 1] != visits[1, 1]
    np.testing.assert_allclose(visits[:, 1] / (400 * 16), 0.75, atol=0.02)


def test_each_split_has_only_its_own_layouts(mazes):
    splits_of = jax.jit(jax.vmap(split_of))
    for split in Split:
        assert np.all(splits_of(stage_mazes(NAMES, len(NAMES), split)) == split)


def test_a_maze_depends_on_its_number_and_seed_alone(mazes):
    chex.assert_trees_all_equal(stage_mazes(NAMES, 70), take(mazes, slice(70)))
    alone = take(stage_mazes(NAMES[0], 1), 0)
    assert (alone.canvas, alone.boat, alone.grenades, alone.flashlight) == ((4, 4), None, None, None)
    np.testing.assert_array_equal(alone.sides, mazes.sides[0, :4, :4])
    assert not np.array_equal(stage_mazes(NAMES[0], 1, seed=1).sides[0], alone.sides)


@pytest.mark.slow
def test_a_stack_is_indexed_under_jit_and_an_accelerators_lockstep_gives_the_same_mazes(mazes):
    stack = stack_settings(list(STAGES.values()))

    def draw(number):
        return generate_stage(jax.random.fold_in(jax.random.key(0), number), settings_at(stack, number))

    numbers = np.array([0, 5, 30, 45])
    with platforms.as_on("tpu"):
        chex.assert_trees_all_equal(jax.jit(jax.vmap(draw))(numbers), take(mazes, numbers))


def test_the_table_has_the_settings_of_the_games_files(shared):
    packs = shared / "game/packs"
    files = sorted(packs.rglob("*.json"))
    assert {str(file.parent.relative_to(packs)) for file in files} == set(STAGES) and len(SCORED_STAGES) == 53
    for file in files:
        settings = bundle_settings(json.loads(file.read_text()))
        chex.assert_trees_all_equal(settings, STAGES[str(file.parent.relative_to(packs))])


def test_the_games_mazes_rank_in_the_middle_of_ours(shared, mazes):
    files = sorted((shared / "game/packs").rglob("*.json"))
    ours = comparison.measure(mazes)
    real = comparison.measure(maze_jax.read_mazes(files))
    stages = [NAMES.index(str(file.parent.relative_to(shared / "game/packs"))) for file in files]
    ranks = [comparison.ranks(ours[stage :: len(NAMES)], real[[row]]) for row, stage in enumerate(stages)]
    assert np.all(real[:, -1] > 0)
    np.testing.assert_allclose(np.mean(ranks, (0, 1)), 0.5, atol=0.09)  # Three standard errors of 126 ranks.


def test_a_bundles_own_settings_may_combine_all_the_gear():
    flashlight = {"enabled": True, "charges": 3}
    settings = bundle_settings(
        bundle_with(6, 5, rivers=True, pits=True, boats=True, grenades=True, flashlight=flashlight)
    )
    mazes = stage_mazes([settings], 20)
    assert np.all(shortest_wins(mazes) > 0) and len(mazes.actions) == 12
    assert np.all(mazes.boat.cell >= 0) and np.all(mazes.budget == 40) and np.all(mazes.flashlight.count == 3)


def test_settings_survive_being_written():
    for name, config in STAGE_CONFIGS.items():
        chex.assert_trees_all_equal(bundle_settings({"config": msgspec.to_builtins(config)}), STAGES[name])


@pytest.mark.parametrize(
    ("bundle", "cause"),
    [
        ({"generated": {}}, "no `config`"),
        (bundle_with(17, 4), r"<= 16.*board\.n"),
        (bundle_with(rivers={"enabled": True, "density": 0.9}), r"<= 0\.6.*density"),
        (bundle_with(rivers={"enabled": True, "densty": 0.3}), "unknown field `densty`"),
        (bundle_with(walls={"strategy": "degree-v2"}), "degree-v2"),
        (bundle_with(treasure=False), "`treasure` is false"),
        (bundle_with(pits_cfg={"enabled": True, "cycles": 4, "cycle_len": 3}), "4 pit cycles of 3"),
        (bundle_with(rivers=True, pits_cfg={"enabled": True, "allow_on_river": True}), "allow_on_river"),
        (bundle_with(3, 3, pits_cfg={"enabled": True, "cycle_len": 7}), "too few mazes that can be won"),
    ],
)
def test_settings_beyond_the_generator_are_refused(bundle, cause):
    with pytest.raises(InputError, match=cause):
        bundle_settings(bundle)


def test_a_name_covers_a_stage_a_folder_or_the_scored_ones():
    assert stages_named(r"classic\easy\PITS\4x4") == ("CLASSIC/EASY/pits/4x4",)
    assert len(stages_named("EXTENDED/boat/")) == 8 and stages_named("scored") == SCORED_STAGES
    assert len(stages_named("CLASSIC/EASY/rivers")) == 3  # Not `rivers+pits` too.


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("CLASSIC/EASY/pits/4x5", "CLASSIC/EASY/pits has 4x4, 4x6, 5x5"),
        ("CLASIC/EASY/pits/4x4", r"did you mean CLASSIC/EASY/pits/4x4\?"),
        ("boat", r"did you mean EXTENDED/boat\?"),
        ("", "name one such as"),
    ],
)
def test_a_near_miss_is_told_what_exists(name, advice):
    with pytest.raises(InputError, match=advice):
        stages_named(name)
