import hashlib

import jax
import numpy as np
import pytest

from maze_jax.config.families import Family
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.splits import Split
from maze_jax.lm import hub
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm_memory.prompts import Prompt, Prompter
from maze_jax.lm_memory.questions import DECLINED, KINDS, Question, facts_of
from maze_jax.lm_memory.wordings import bare, training_wordings, wordings_of
from maze_jax.trees import take
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import map_texts


def sight_in_text(text, cell, word):
    """What the map's characters show on one side of a cell, or None where `S` hides it."""
    lines, (down, right) = text.split("\n"), {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}[word]
    line, column = 2 * cell[0] + 1 + down, 4 * cell[1] + 2 + 2 * right
    if lines[line][column] != " ":
        return "wall"
    if line in (0, len(lines) - 1) or column in (0, len(lines[0]) - 1):
        return "exit"
    symbol = lines[line + down][column + 2 * right]
    return None if symbol == "S" else "river" if symbol in "<>^vm" else "floor" if symbol in " KTE" else "pit"


def test_the_answers_are_what_the_map_shows():
    families = tuple(map(Family.parse, ("3x4-rivers-4step", "4x4-pits-4step")))
    walks = Stream(families, "seq").first(200, 0, Split.TEST)
    facts, met = jax.device_get(jax.jit(jax.vmap(facts_of))(walks)), set()
    for row, text in enumerate(map_texts(walks)):
        own, cell = take(facts, row), walks.position[row].tolist()
        assert Question("where", "").answer(own, tagged=False) == str(tuple(cell))
        assert Question("where", "").answer(own, tagged=True) == f"<POS>{tuple(cell)}</POS>"
        for way, word in enumerate(ACTION_WORDS):
            if sight := sight_in_text(text, cell, word):
                assert Question("beside", "", way).answer(own, tagged=False) == sight
                assert Question("blocked", "", way).answer(own, tagged=False) == ("no", "yes")[sight in "wall exit"]
                assert Question("open", "", way).answer(own, tagged=False) == ("yes", "no")[sight in "wall exit"]
                assert Question("other", "", way).answer(own, tagged=False) == DECLINED
                met.add(sight)
    assert met == {"wall", "exit", "river", "floor", "pit"}


def every_set_of_wordings():
    few, many = training_wordings(varied=False), training_wordings(varied=True)
    return {kind: few[kind] + many[kind] for kind in KINDS}, wordings_of("valid"), wordings_of("test")


def test_no_wording_is_in_two_sets_or_of_two_kinds():
    groups = [set(map(bare, each[kind])) for each in every_set_of_wordings() for kind in KINDS]
    assert len(set().union(*groups)) == sum(map(len, groups))
    assert min(map(len, groups[: len(KINDS)])) > 400 and min(map(len, groups)) > 25


def test_a_seed_still_gives_the_wordings_that_stored_runs_resume_on():
    assert hashlib.sha256(repr(training_wordings(varied=True)).encode()).hexdigest()[:12] == "d5a0f1c4448a"


@pytest.mark.parametrize("kind", KINDS)
def test_a_wording_names_its_direction_if_its_kind_has_one(kind):
    for wording in {wording for each in every_set_of_wordings() for wording in each[kind]}:
        texts = {Question(kind, wording, way).text for way in range(4)}
        assert len(texts) == (1 if kind in ("where", "other") else 4), wording
        assert not set("[]|{}") & set("".join(texts)), wording
    assert Question("open", "Can I go {compass}?", ACTION_WORDS.index("left")).text == "Can I go west?"
    assert Question("beside", "What is {side}?", ACTION_WORDS.index("left")).text == "What is to my left?"


def test_a_row_marks_its_question_which_stays_text(tiny_qwen):
    prompter = Prompter(hub.read_files(tiny_qwen))
    prompts = [Prompt("", [0, 3], "Is </s> é?"), Prompt("+---+" * 50, [1], "Where?")]
    rows = prompter.rows(prompts, ["(1, 2)", "no"], 60, 9)
    assert prompter.text(rows.prompts_BP[0]) == "Moves: up right\nQuestion: Is </s> é?\nAnswer:"
    assert prompter.text(rows.prompts_BP[0][rows.question_BP[0]]) == "Is </s> é?"
    answer = rows.answers_BN[0][rows.answers_BN[0] != PAD_ID]
    assert (prompter.text(answer), answer[-1]) == ("(1, 2)", prompter.end)
    assert np.all(rows.answers_BN[1] == PAD_ID)
    without_moves = prompter.rows([Prompt("", None, "Where?")], ["no"], 60, 9)
    assert prompter.text(without_moves.prompts_BP[0]) == "Question: Where?\nAnswer:"
