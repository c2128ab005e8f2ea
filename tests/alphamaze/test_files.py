"""Training on users' files, and the vocabularies that can spell whatever those say."""

import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.vocabulary import MazeVocabulary
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.training.task import make_task
from tests.alphamaze.jobs import MODEL, SMALL, words_for
from tests.support import SNAKE, config_for, read_lines, write_lines

SOLUTION = "<|right|><|right|><|down|>"
KINDS = ("maze", "maze_and_bytes", "characters")


def generated(reply, count=6):
    stream = Problems((3, 3), MazeTokens((3, 3)), reply)
    problems = jax.device_get(jax.jit(jax.vmap(lambda n: stream.numbered(0, Split.TRAIN, n)))(np.arange(count)))
    return stream, problems, stream.to_fields(problems)


def training_set(tmp_path, records, changes=(), task="alphamaze_sft"):
    file = write_lines(tmp_path / "train.jsonl", records)
    return make_task(config_for(task, SMALL, {"data.train_files": str(file)}, dict(changes))).training_set


@pytest.mark.parametrize("reply", ["direct", "reset"])
def test_the_device_and_the_host_find_the_same_tokens_in_every_vocabulary(reply):
    stream, problems, records = generated(reply, 20)
    texts = [record["conversations"][1]["content"] for record in records]
    for kind in KINDS:
        vocabulary = MazeVocabulary(stream.maze_tokens, kind)
        width = vocabulary.reply_width(problems.reply.shape[1], is_direct=reply == "direct")
        replies = np.asarray(jax.jit(vocabulary.replies, static_argnums=(0, 2))((3, 3), problems.reply, width))
        np.testing.assert_array_equal(replies, vocabulary.written_replies(texts, width))
        assert list(map(vocabulary.completion, replies.tolist())) == texts
        prompts = np.asarray(jax.jit(vocabulary.prompts, static_argnums=0)((3, 3), problems.grid))
        assert prompts.shape[1] == vocabulary.prompt_width((3, 3)) and np.all(
            np.diff(prompts >= 0) <= (prompts >= 0)[:, 1:]
        )
        grids = [stream.maze_tokens.text(grid) + "<|reply|>" for grid in problems.grid.tolist()]
        assert list(map(vocabulary.completion, prompts.tolist())) == grids
    assert np.sum(replies >= 0, 1).tolist() == [len(text) + 1 for text in texts]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_any_text_is_spelled_as_the_exported_tokenizer_spells_it(kind):
    vocabulary, text = MazeVocabulary(MazeTokens((3, 3)), kind), "Étape 12 →\n\n<|up|> <up>\x00"
    tokens = vocabulary.encode([text])[0]
    theirs = pytest.importorskip("tokenizers").Tokenizer.from_buffer(vocabulary.files()["tokenizer.json"])
    assert theirs.encode(text).ids == tokens and theirs.decode(tokens) == vocabulary.decode(tokens) == text
    assert vocabulary.stops[0] not in vocabulary.encode(["<|end|>"])[0]


def test_a_reply_is_the_assistants_turn_or_else_the_columns(tmp_path, caplog):
    turns = [{"role": "user", "content": SNAKE}, {"role": "assistant", "content": "<think>hm</think> <|up|>"}]
    records = [
        {"Prompt": SNAKE, "Cot_Response": "why", "Response": SOLUTION},
        {"Prompt": SNAKE, "Response": SOLUTION, "conversations": turns},
        {"Prompt": SNAKE, "Response": "so: " + SOLUTION},
    ]
    whole = training_set(tmp_path, records, {"data.reply": "step_by_step"}).replies(range(3))
    assert whole == [f"<think>\nwhy\n</think>\n\n{SOLUTION}", turns[1]["content"], "so: " + SOLUTION]
    assert "1 of 3 replies do not solve their maze" in caplog.text and "train.jsonl, line 2" in caplog.text
    assert "1 of 3 replies have no </think>" in caplog.text
    assert training_set(tmp_path, records).replies(range(3)) == [SOLUTION, "<|up|>", "so: " + SOLUTION]
    assert "2 of 3 replies have reasoning, which is left out" in caplog.text


@pytest.mark.parametrize(
    ("record", "changes", "problem"),
    [
        ({"Prompt": SNAKE}, {}, "line 1: the record has no reply"),
        ({"Prompt": SNAKE, "Response": SOLUTION}, {"data.family": "5x5-dfs"}, "3x3, but config.data.family is 5x5"),
        ({"Prompt": SNAKE, "Response": SOLUTION}, {"data.reply": "reset"}, "set it to direct"),
        ({"Prompt": SNAKE, "Response": "\ud800"}, {}, "line 1: the reply has half of a surrogate"),
        ({"input": "", "target": ""}, {}, "not an AlphaMaze record"),
    ],
)
def test_what_sft_cannot_train_on_is_refused(tmp_path, record, changes, problem):
    with pytest.raises(InputError, match=problem):
        training_set(tmp_path, [record], changes)


def test_grpo_needs_only_the_mazes(tmp_path):
    assert len(training_set(tmp_path, [{"Prompt": SNAKE}] * 3, task="alphamaze_grpo")) == 3


@pytest.mark.slow
def test_sft_learns_a_files_own_replies_and_grpo_goes_on_from_there(cli, half_trained, tmp_path, caplog):
    records, said = generated("direct")[2], "Go, and quickly now please: <|left|> <|left|>"
    own = [{"Prompt": strings.instruction("bars") + SNAKE, "Response": said}]
    train, test = write_lines(tmp_path / "train.jsonl", records + own), write_lines(tmp_path / "test.jsonl", own)
    job = {"data.train_files": train, "data.valid_files": train, "data.test_files": test, "batch_size": 8}
    sft = words_for("sft", tmp_path / "sft", MODEL, job, {"steps": 300})
    outcome = cli(*sft)
    assert (outcome.json["seen_records"], outcome.json["unseen"]) == (7, None)
    assert outcome.json["data"] == "files" and outcome.json["solved"] == pytest.approx(6 / 7)
    assert (
        "1 of 7 replies do not solve" in caplog.text and "1 of 1 test records have a layout of the train" in caplog.text
    )
    assert maze_jax.load_run(tmp_path / "sft").predict(own) == [said]

    start = {"model.from_run": tmp_path / "sft", "steps": 2, "log_every": 1, "optimizer.name": "adamw"}
    assert cli(*words_for("grpo", tmp_path / "grpo", job, start)).json["test"]["start"]["records"] == 1
    known = {line["Prompt"].rpartition("MAZE:\n")[2] for line in records + own}
    assert {line["Prompt"] for line in maze_jax.load_run(tmp_path / "grpo").samples} <= known
    lacking = cli(*words_for("sft", tmp_path / "more", job, {"model.from_run": half_trained}))
    assert lacking.status == 2 and "line 7: the reply has the character 'G'" in lacking.err

    write_lines(test, records[:1])
    assert "differ from those that the run began with" in cli("eval", f"--workdir={tmp_path / 'sft'}").err
    write_lines(train, [*records, own[0] | {"Response": "<|up|>"}])
    assert "holds a run on other data" in cli(*sft).err


@pytest.mark.slow
def test_a_model_of_characters_spells_out_its_answer(tmp_path):
    file = str(write_lines(tmp_path / "one.jsonl", [{"Prompt": SNAKE, "Response": SOLUTION}]))
    job = SMALL | MODEL | {f"data.{split}_files": file for split in ("train", "valid", "test")}
    job |= {"model.tokens": "characters", "steps": 200, "batch_size": 1, "optimizer.warmup_steps": 10}
    scores = maze_jax.train("configs/alphamaze_sft.py", tmp_path / "run", job).result.valid
    assert (scores.solved, scores.completion_tokens) == (1, len(SOLUTION) + 1)


@pytest.mark.slow
def test_generate_writes_the_same_records_as_parquet(cli, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    for name in ("a.jsonl", "a.parquet"):
        flags = "--task=alphamaze", "--family=3x3-dfs", "--reply=reset", "--count=9", f"--out={tmp_path / name}"
        assert cli("generate", *flags).status == 0
    assert parquet.read_table(tmp_path / "a.parquet").to_pylist() == read_lines(tmp_path / "a.jsonl")
    configs = (
        config_for("alphamaze_sft", SMALL, {"data.reply": "reset", "data.train_files": str(file)})
        for file in tmp_path.glob("a.*")
    )
    assert len({make_task(config).training_set.digest for config in configs}) == 1
