"""A small generated set is kept beside the compiled programs, and is never another than the generator gives."""

import chex
import jax
import pytest

from maze_jax.config.families import Family
from maze_jax.data.streams import NumberedStream
from maze_jax.env.splits import Split
from maze_jax.world.data import kept_sets
from maze_jax.world.data.own_worlds import open_families
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import Shape, blank_walks
from tests.support import RIVER_MAP

FAMILIES = (Family.parse("2x3-keys-2step"),)
STREAM = Stream(FAMILIES, "seq")


@pytest.fixture
def cache(tmp_path):
    usual = jax.config.jax_compilation_cache_dir
    jax.jit(lambda x: x + 1)(1)  # JAX opens its own cache once, and must not take this folder for it.
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "cache"))
    yield tmp_path / "cache/walks"
    jax.config.update("jax_compilation_cache_dir", usual)


@pytest.fixture
def generated(monkeypatch):
    """Stands in for the generator, and lists its calls."""
    calls = []

    def first(stream, count, seed, split):
        calls.append(count)
        return blank_walks(Shape(2, 3, 2), count)

    monkeypatch.setattr(NumberedStream, "first", first)
    return calls


def test_a_kept_set_is_the_generated_one(cache, monkeypatch):
    fresh = STREAM.first(5, 1, Split.TEST)
    monkeypatch.delattr(NumberedStream, "batches")
    chex.assert_trees_all_equal(STREAM.first(5, 1, Split.TEST), fresh, strict=True)


def test_whatever_changes_the_walks_misses_the_cache(cache, generated, monkeypatch):
    others = Stream(FAMILIES, "text"), Stream(FAMILIES, "seq", "goal"), Stream((Family.parse("2x3-keys-1step"),), "seq")
    for _ in range(2):
        for stream in (STREAM, *others):
            stream.first(5, 1, Split.TEST)
        for count, seed, split in ((6, 1, Split.TEST), (5, 2, Split.TEST), (5, 1, Split.VALID)):
            STREAM.first(count, seed, split)
        assert len(generated) == 7
    with jax.threefry_partitionable(False):
        STREAM.first(5, 1, Split.TEST)
    monkeypatch.setattr(kept_sets, "_source_digest", lambda: "after an edit")
    STREAM.first(5, 1, Split.TEST)
    assert len(generated) == 9


def test_a_large_set_and_a_user_s_world_are_not_kept(cache, generated, tmp_path):
    (tmp_path / "maze.txt").write_text(RIVER_MAP)
    pool = open_families([Family.parse(f"files:{tmp_path / 'maze.txt'}-2step")], None)
    Stream(pool, "seq").first(5, 1, Split.TEST)
    STREAM.first(10_000, 1, Split.TEST)
    assert generated == [5, 10_000] and not cache.exists()


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-40], lambda x: x[:70] + bytes(30) + x[100:], lambda x: b"text"]
)
def test_a_damaged_file_is_replaced(cache, generated, damage):
    STREAM.first(5, 1, Split.TEST)
    [file] = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        assert len(STREAM.first(5, 1, Split.TEST).length) == 5
    assert len(generated) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(cache, generated):
    cache.parent.write_text("a file in the folder's place")
    for _ in range(2):
        STREAM.first(5, 1, Split.TEST)
    assert len(generated) == 2
