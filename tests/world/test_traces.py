"""Traces as the game's players log them: lost games, and games without a map."""

import re

import chex
import jax
import pytest

import maze_jax
from maze_jax.io.reader import objects
from maze_jax.trees import take
from maze_jax.world.answers import SENTENCE
from maze_jax.world.data.dataset import make_dataset
from tests.support import RIVER_MAP, write_lines


@pytest.fixture(scope="module")
def trace():
    return maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), ["down", "up", "left"], "text")["trace"]


def without_map(trace):
    return re.sub(r"(?s)<MAP>.*</MAP>\n", "", trace)


def test_only_an_end_that_says_win_claims_one(trace):
    endings = ["<END>Fail</END>", "<END> timeout </END>", "<END>WIN</END>"]
    checked = maze_jax.check([{"trace": text + end} for text in (trace, without_map(trace)) for end in endings])
    assert [mismatch.line for mismatch in checked.first_mismatches] == [3, 6]
    assert (checked.records, checked.without_target) == (6, 3)


def test_a_blind_model_sees_the_same_of_a_trace_without_its_map(trace):
    def example(text):
        walks = make_dataset(objects([{"trace": text}]), SENTENCE, needs_maps=False).walks
        return jax.jit(lambda walk: SENTENCE.encode(walk, has_map=False))(take(walks, 0))

    chex.assert_trees_all_equal(example(without_map(trace)), example(trace))


def test_what_needs_the_map_says_so(trace):
    blind = {"trace": without_map(trace)}
    with pytest.raises(maze_jax.InputError, match="only for a blind model"):
        make_dataset(objects([blind]), SENTENCE)
    with pytest.raises(maze_jax.InputError, match="record 2: some traces have a <MAP>"):
        make_dataset(objects([blind, {"trace": trace}]), SENTENCE, needs_maps=False)
    with pytest.raises(maze_jax.InputError, match="overlap with other records is not known"):
        maze_jax.audit([blind], [blind])
    for board, cause in (("999x4", "larger than the limit"), ("0x4", "off the 0x4 board")):
        with pytest.raises(maze_jax.InputError, match=cause):
            maze_jax.check([{"trace": blind["trace"].replace("3x4", board)}])


@pytest.mark.slow
def test_a_blind_model_trains_on_traces_without_maps_and_scores_them_as_those_with(trace, tmp_path):
    blind = [{"trace": without_map(trace) + "<END>Fail</END>"}] * 2
    file = str(write_lines(tmp_path / "blind.jsonl", blind))
    keys = {f"data.{split}_files": file for split in ("train", "valid", "test")}
    keys |= {"model.name": "tests.world.own_models:Listening", "data.context": "start", "steps": 2, "batch_size": 2}
    run = maze_jax.train("configs/text.py", tmp_path / "run", keys)
    scores, with_map = run.evaluate(file), run.evaluate([{"trace": trace}] * 2)
    assert (scores.loss, scores.steps) == (with_map.loss, 6) and scores.loss == run.result.valid.loss
    assert (scores.layouts, scores.seen_records, scores.baselines) == (None, None, {}) and "no maps" in str(scores)
    assert run.predict(blind) == run.predict([{"trace": trace}] * 2)
    with pytest.raises(maze_jax.InputError, match="only for a blind model"):
        run.evaluate(file, context="map")
