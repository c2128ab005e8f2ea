"""The bytes made on the device are those of the released text."""

import re

import jax
import numpy as np
import pytest

from maze_jax.config.families import Family
from maze_jax.env import Split
from maze_jax.models.tokens import PAD, STATE_TOKEN, cut_after, to_tokens, transcribe
from maze_jax.world.answers import format_for
from maze_jax.world.data import lengths
from maze_jax.world.data.jsonl import record_fields
from maze_jax.world.data.stream import Stream


def text_of(tokens):
    return "".join(chr(token) for token in tokens if token != PAD)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "has_map"), [("seq", True), ("text", True), ("text", False)])
def test_the_transcript_is_the_record(task, has_map):
    is_trace, answers = task == "text", format_for(task)
    walks = Stream((Family.parse("12x11-rivers-9step"), Family.parse("2x3-keys-2step")), task).first(64, 0, Split.TRAIN)

    def on_device(walk):
        example = answers.encode(walk, has_map=has_map)
        return transcribe(example, 10_000, with_map=True, state_tokens=2), example.characters

    transcripts, characters = jax.device_get(jax.jit(jax.vmap(on_device))(walks))
    counted = lengths.of_walks(walks, answers)
    for row, fields in enumerate(record_fields(walks, answers)):
        expected = fields["trace"] if is_trace else fields["input"] + "\n" + fields["target"]
        expected = re.sub("(?s)<{0}>.*</{0}>\n|<END>.*".format("START" if has_map else "MAP"), "", expected)
        bound = (counted.map if has_map else counted.start)[row] + counted.steps[row]
        assert 0 <= bound - len(expected.rstrip("\n")) <= 2  # Coordinates may have fewer digits than the board.
        expected = expected.replace("</ACT>", "</ACT>" + 2 * chr(STATE_TOKEN))
        assert text_of(transcripts.tokens[row][: len(expected)]) == text_of(transcripts.tokens[row]) == expected
        ends = [match.end() - 1 for match in re.finditer("</ACT>", expected)]
        starts = [match.start() for match in re.finditer("<POS>|<TXT>", expected)]
        assert transcripts.action_ends[row][: len(ends)].tolist() == ends
        assert transcripts.answer_starts[row][: len(starts)].tolist() == starts
    assert has_map or set(characters.tobytes()) == set(b"?+S ")
    if not has_map:
        assert np.all(characters[0] != ord(" "))


def test_cutting_keeps_the_first_closing_tag():
    tokens = to_tokens(["<TXT>a</TXT>b</TXT>", "<TXT>never closed"])
    assert [text_of(cut_after(row, "</TXT>")) for row in tokens] == ["<TXT>a</TXT>", "<TXT>never closed"]
