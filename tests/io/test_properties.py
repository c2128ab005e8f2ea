"""Seeded properties of every record format."""

import functools
import gzip
import io
import json
import random

import chex
import jax
import numpy as np
import pytest

from maze_jax.alphamaze.checking import PUZZLE_RECORDS
from maze_jax.alphamaze.dataset import load_puzzles
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.records import parse_puzzle_record
from maze_jax.api.products import kind_of
from maze_jax.config.families import MECHANICS, Family
from maze_jax.env import Split
from maze_jax.errors import InputError
from maze_jax.io import reader
from maze_jax.io.chunks import chunks
from maze_jax.io.storage import json_lines
from maze_jax.text.maps import parse_map
from maze_jax.trees import take
from maze_jax.world.answers import POSITION, format_for
from maze_jax.world.checking import WALK_RECORDS
from maze_jax.world.data.dataset import load_dataset, make_dataset
from maze_jax.world.data.jsonl import record_fields, record_lines
from maze_jax.world.data.records import Record
from maze_jax.world.data.stacking import stack_records
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import Shape, crop, map_texts

pytestmark = pytest.mark.slow

FAMILIES = tuple(map(Family.parse, ("2x3-keys-1step", "4x5-keys-40step", "3x11-rivers-7step", "5x5-pits-9step")))
SCRAPS = [*'+-| SKEm<>^v12/"\\{}[],:()\n\r\t\0é', "\\n", "\\ud800", "<ACT>", "</MAP>", "<|0-9|>", "null", "9" * 30]


@functools.cache
def written(kind):
    """Generated records, and their file."""
    if kind == "alphamaze":
        stream = Problems((3, 4), MazeTokens((3, 4), "blog"), "reset")
        problems = jax.device_get(jax.jit(jax.vmap(lambda n: stream.numbered(5, Split.TRAIN, n)))(np.arange(40)))
        return problems, json_lines(stream.to_fields(problems))
    walks = Stream(FAMILIES, kind, "goal").first(200, 5, Split.TRAIN)
    return walks, record_lines(walks, format_for(kind))


def resaved(content):
    """The same records, as other programs would save them."""
    records = list(map(json.loads, content.splitlines()))
    on_windows = [{k: v.replace("\n", "\r\n") if isinstance(v, str) else v for k, v in r.items()} for r in records]
    yield content
    yield gzip.compress(content.decode().encode("utf-16"))
    yield json.dumps(records, indent=2).encode("utf-8-sig")
    yield "\r\n\r\n".join(json.dumps(record | {"id": [{}]}) for record in on_windows).encode()


@pytest.mark.parametrize("kind", ["seq", "text"])
def test_walks_are_read_as_they_were_written(kind, tmp_path):
    walks, content = written(kind)
    for saved in resaved(content):
        (tmp_path / "file").write_bytes(saved)
        read = load_dataset([tmp_path / "file"], format_for(kind)).walks
        chex.assert_trees_all_equal(read.replace(position=walks.position) if kind == "text" else read, walks)


def test_puzzles_are_read_as_they_were_written(tmp_path):
    problems, content = written("alphamaze")
    for saved in resaved(content):
        (tmp_path / "file").write_bytes(saved)
        chex.assert_trees_all_equal(load_puzzles(reader.objects([tmp_path / "file"]), str).tables, [problems.puzzle])
        moves = [record.moves for _, record in reader.read([tmp_path / "file"], parse_puzzle_record)]
        assert moves == [
            own[:n].tolist() for own, n in zip(problems.solution.moves, problems.solution.length, strict=True)
        ]


def mutated(text, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text))
        piece = chance.choice([chance.choice(SCRAPS), "", text[chance.randrange(len(text)) :][:20]])
        text = text[:at] + piece + text[at + chance.choice([0, 1, 1, 1, 4, 20]) :]
    return text


@pytest.mark.parametrize("kind", ["seq", "text", "alphamaze"])
def test_a_mutated_record_is_read_or_refused_with_its_line(kind, tmp_path):
    verify = (PUZZLE_RECORDS if kind == "alphamaze" else WALK_RECORDS).verify
    lines, chance, outcomes, file = written(kind)[1].decode().splitlines(), random.Random(0), [], tmp_path / "file"
    for _ in range(1500):
        good, line = chance.sample(lines, 2)
        file.write_text(f"{good}\n{mutated(line, chance)}\n{good}\n")
        try:
            found = 0
            for places, records in chunks(reader.read([file], lambda fields: kind_of(fields).parse(fields)), verify):
                found += len(stack_records(places, records).length if isinstance(records[0], Record) else records)
            assert found == 3
            outcomes.append(True)
        except InputError as error:
            assert str(error).startswith(f"{file}, line ") and "\n" not in str(error)
            outcomes.append(False)
    assert 10 < sum(outcomes) < 1490


def test_the_short_cut_for_released_records_changes_no_outcome():
    def outcome(fields):
        try:
            return [
                x.tolist() for x in jax.tree.leaves(make_dataset([(reader.Place("file", 1), fields)], POSITION).walks)
            ]
        except InputError as error:
            return str(error)

    records, chance = list(map(json.loads, written("seq")[1].splitlines())), random.Random(1)
    for record in chance.choices(records, k=1000):
        text = mutated(record["input"], chance)
        assert outcome(record | {"input": text}) == outcome(record | {"input": f" {text}"})


def test_the_quick_decoder_changes_no_outcome(tmp_path, monkeypatch):
    def outcome(text):
        (tmp_path / "file").write_text(text)
        try:
            return repr(list(reader.objects([tmp_path / "file"])))
        except InputError as error:
            return str(error)

    lines, chance = written("seq")[1].decode().splitlines(), random.Random(2)
    values = ["NaN", "-Infinity", "1e999", "-0", "0.1", "9" * 30, "9" * 5000, '"\\ud800"', '"\\u0000é"', '1,"a":2']
    unusual = [f'{{"a":{value}}}' for value in values] + ['{"a":' * 101 + "1" + "}" * 101, "{}{}", "{}\n\n{}", "1"]
    texts = [
        f"{{}}\n{line}\n{{}}\n" for line in unusual + [mutated(line, chance) for line in chance.choices(lines, k=1000)]
    ]
    quickly = list(map(outcome, texts))
    monkeypatch.setattr(reader, "_line_values", lambda place, line: reader._json_document(place, io.StringIO(), line))
    assert quickly == list(map(outcome, texts))


def test_a_maze_of_any_family_is_read_from_its_map_as_it_was():
    chance = random.Random(3)
    names = []
    for kind in MECHANICS * 3:
        min_rows, min_columns = (4, 4) if kind in ("mixed", "crowded") else (2, 3)
        names.append(f"{chance.randint(min_rows, 7)}x{chance.randint(min_columns, 7)}-{kind}-1step")
    released = ["3x3-keys", "4x4-keys", "4x5-keys", "3x3-rivers", "3x4-rivers"]
    walks = Stream(tuple(map(Family.parse, names + [f"{name}-1step" for name in released])), "seq").first(
        340, 3, Split.TEST
    )
    for row, text in enumerate(map_texts(walks)):
        walk = take(walks, row)
        maze = crop(walk, Shape(*walk.maze.size, 1)).maze
        for framed in (text, f"<MAP>\n{text}\n</MAP>"):
            chex.assert_trees_all_equal(parse_map(framed), maze)
    chex.assert_trees_all_equal(make_dataset(enumerate_places(record_fields(walks, POSITION)), POSITION).walks, walks)


def enumerate_places(records):
    return [(reader.Place("", number), record) for number, record in enumerate(records, 1)]
