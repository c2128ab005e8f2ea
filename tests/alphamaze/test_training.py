"""SFT and GRPO, and the verbs on their runs."""

import runpy
import shutil

import chex
import jax
import numpy as np
import pytest
from PIL import Image

from maze_jax.alphamaze.bench import Answer, summarise_replies
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import answered_route
from maze_jax.alphamaze.text.parse import parse_puzzle
from maze_jax.config import load_config
from maze_jax.training.stored import open_run
from maze_jax.training.task import make_task
from maze_jax.trees import stack
from tests.alphamaze.jobs import MODEL, SMALL, words_for
from tests.support import ROOT, SNAKE, config_for, logged, our_logits, read_lines, their_logits, write_lines
from tests.training.processes import finish


@pytest.mark.parametrize("file", ["configs/alphamaze_sft.py", "configs/alphamaze_grpo.py"])
def test_every_preset_is_valid_and_grpo_fits_the_run_that_it_names(file):
    for name in runpy.run_path(str(ROOT / file))["PRESETS"]:
        config = load_config(f"{file}:{name}")
        if "grpo" not in file or "no_sft" in name:
            assert config.model.from_run == ("runs/alphamaze_sft" if name == "step_by_step_5x5" else "")
        else:
            sft = load_config(f"configs/alphamaze_sft.py:{name}")
            assert config.model.from_run == f"runs/{sft.name}"
            assert (config.data.family, config.data.reply) == (sft.data.family, sft.data.reply)


@pytest.mark.slow
def test_sft_learns_and_every_verb_agrees_on_its_answers(half_trained, cli, tmp_path):
    run, errors = f"--workdir={half_trained}", tmp_path / "errors.jsonl"
    scores = cli("eval", run, "--json", f"--errors={errors}").json
    assert cli("eval", run, "--json", "--checkpoint=first").json["solved"] + 0.2 < scores["solved"] < 1
    wrong = read_lines(errors)
    assert len(wrong) == sum(scores["failures"].values()) == round(40 * (1 - scores["solved"]))
    assert cli("eval", run, f"--data={errors}", "--json").json["solved"] == 0
    predictions = cli("predict", run, f"--data={errors}", "--json").json["predictions"]
    assert [line["prediction"] for line in predictions] == [line["prediction"] for line in wrong]

    (tmp_path / "maze.txt").write_text(strings.instruction("bars") + wrong[0]["Prompt"], "utf-16")
    solved = cli("solve", run, tmp_path / "maze.txt", "--json", f"--animate={tmp_path / 'walk.gif'}").json
    assert solved == {key: wrong[0][key] for key in solved}
    assert Image.open(tmp_path / "walk.gif").n_frames >= 2


@pytest.mark.slow
def test_what_a_run_cannot_take_is_refused(half_trained, cli, tmp_path):
    run, bad = f"--workdir={half_trained}", write_lines(tmp_path / "bad.jsonl", [{"Prompt": SNAKE}, {"input": ""}])
    (tmp_path / "maze.txt").write_text(SNAKE.replace("<|1-1|>", "<|0-1|>"))
    for message, outcome in {
        "line 2: this is not an AlphaMaze record": cli("eval", run, f"--data={bad}"),
        "line 2: this is not an": cli("solve", run, bad),
        "maze.txt: cell (0, 1) is given twice": cli("solve", run, tmp_path / "maze.txt"),
        "vocabulary lacks": cli("eval", run, "--family=4x4-dfs"),
        "--certify does not apply": cli("eval", run, "--certify"),
        "train one with": cli(*words_for("grpo", tmp_path / "a", {"model.from_run": tmp_path})),
        "data.reply=direct": cli(
            *words_for("grpo", tmp_path / "a", {"model.from_run": half_trained, "data.reply": "reset"})
        ),
        "every direct reply is longer": cli(*words_for("sft", tmp_path / "a", {"data.max_reply_tokens": 1})),
        "a direct reply lacks": cli(*words_for("grpo", tmp_path / "a", {"grpo.reward": "paper"})),
    }.items():
        assert outcome.status == 2 and message in outcome.err


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_grpo_gains_and_resumes_on_other_devices_without_its_origin(half_trained, cli, tmp_path, monkeypatch):
    origin = shutil.copytree(half_trained, tmp_path / "origin")
    job = {"model.from_run": origin, "optimizer.name": "adamw", "grpo.beta": 0.004}
    job |= {"optimizer.learning_rate": 3e-4, "optimizer.schedule": "constant", "steps": 600}
    result = cli(
        *words_for("grpo", tmp_path / "whole", job, {"checkpoint_every": 598, "eval_every": 600, "log_every": 1})
    ).json
    rows = logged(tmp_path / "whole")
    assert rows[0]["kl"] < 1e-9 < rows[-1]["kl"] and 0 < rows[0]["no_signal"] < 1
    assert np.mean([row["reward"] for row in rows[-40:]]) > np.mean([row["reward"] for row in rows[:40]]) + 0.1
    assert rows[0]["reward"] == pytest.approx(rows[0]["reward/solved"] + rows[0]["reward/shortest"])
    test = result["test"]
    assert test["start"]["solved"] == cli("eval", f"--workdir={origin}", "--json").json["solved"]
    assert test["gain"]["difference"] == pytest.approx(test["solved"] - test["start"]["solved"])

    resumed = shutil.copytree(tmp_path / "whole", tmp_path / "resumed", ignore=shutil.ignore_patterns("600", "result*"))
    shutil.rmtree(origin)
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Two steps are left.
    finish(words_for("grpo", resumed, job, {"log_every": 1, "eval_every": 600}), devices=2)
    assert read_lines(resumed / "samples.jsonl")[: 4 * 599] == read_lines(tmp_path / "whole/samples.jsonl")[: 4 * 599]
    assert logged(resumed)[598] == pytest.approx(rows[598], rel=1e-3, abs=1e-5)
    assert cli("eval", f"--workdir={resumed}", "--checkpoint=first", "--json").json["loss"] == test["start"]["loss"]
    shutil.rmtree(resumed / "frozen")
    assert "frozen/ folder" in cli("eval", f"--workdir={resumed}").err


@pytest.mark.slow
def test_a_run_keeps_the_weights_that_it_began_with(half_trained, cli, tmp_path):
    origin = shutil.copytree(half_trained, tmp_path / "origin")
    job = {"model.from_run": origin, "steps": 2, "optimizer.name": "adamw"}
    assert cli(*words_for("sft", tmp_path / "run", MODEL, job)).json["ignored"] == list(MODEL)
    shutil.rmtree(origin)
    first = open_run(str(tmp_path / "run"), "first")
    chex.assert_trees_all_equal(first.weights, open_run(str(half_trained)).weights)


def test_without_a_reply_that_fits_there_is_no_loss():
    assert summarise_replies([Answer("", [], 1, 0, 3, 5, False, 0.0, 0, 0)]).to_dict()["loss"] is None


@pytest.mark.slow
def test_a_step_of_grpo_pays_each_part_of_a_published_reward():
    task = make_task(config_for("alphamaze_grpo", SMALL, {"data.reply": "step_by_step", "grpo.reward": "paper"}))
    problems = jax.jit(jax.vmap(task.policy.problems(task.config.board).pose))(stack([parse_puzzle(SNAKE)]))
    exact = np.array(task.policy.replies(task.policy.problems(task.config.board), problems.reply))[0]
    cut_off = np.where(np.arange(len(exact)) < 20, exact, -1)
    parts, solved = jax.jit(task.objective().rewards)(problems, np.stack([exact, cut_off])[None])
    np.testing.assert_allclose(parts, [[[3 * 0.2, 0.5, 0.25], [0, 0, 0.125]]])
    assert solved.tolist() == [[True, False]]


@pytest.mark.parametrize("reply", ["direct", "step_by_step"])
def test_the_device_finds_the_moves_that_the_host_reads_in_the_text(reply):
    task = make_task(config_for("alphamaze_grpo", SMALL, {"data.reply": reply}))
    texts, random = task.policy.problems(task.config.board).maze_tokens.texts, np.random.default_rng(0)
    likely = [texts.index(text) for text in (strings.THINK, strings.THOUGHT, "<|up|>", "<|right|>", ": Go up\n")]
    rows = np.where(random.random((500, 6)) < 0.6, random.choice(likely, (500, 6)), random.integers(-1, 40, (500, 6)))
    routes = jax.device_get(jax.jit(jax.vmap(lambda row: answered_route(row, needs_thinking=reply != "direct")))(rows))
    expected = [task.policy.moves(task.policy.vocabulary.completion(row)) for row in rows.tolist()]
    assert [moves[:n].tolist() for moves, n in zip(routes.moves, routes.length, strict=True)] == expected
    assert 50 < np.count_nonzero(routes.length) < 450


@pytest.mark.slow
def test_a_model_from_scratch_exports_with_its_tokenizer(half_trained, cli, tmp_path):
    transformers = pytest.importorskip("transformers")
    assert cli("export", f"--workdir={half_trained}", f"--out={tmp_path}").status == 0
    assert "add --overwrite" in cli("export", f"--workdir={half_trained}", f"--out={tmp_path}").err
    tokenizer, run = transformers.AutoTokenizer.from_pretrained(tmp_path), open_run(str(half_trained))
    tokens = tokenizer.apply_chat_template([{"role": "user", "content": strings.instruction("bars") + SNAKE}])[
        "input_ids"
    ]
    assert run.task.policy.vocabulary.decode(tokens) == tokenizer.decode(tokens) == SNAKE + "<|reply|>"
    ours = our_logits(run.task.policy, run.weights, tokens)
    np.testing.assert_allclose(ours, their_logits(tmp_path, tokens)[-len(ours) :], atol=1e-3)


@pytest.mark.slow
def test_a_pretrained_model_goes_through_sft_and_quantised_lora_grpo_to_an_export(tiny_qwen, cli, tmp_path):
    job = {"steps": 6, "batch_size": 2, "log_every": 1, "data.eval_size": 2, "optimizer.name": "adamw"}
    job |= {"data.reply": "step_by_step", "data.max_reply_tokens": 150, "optimizer.learning_rate": 1e-2}
    start = {"model.pretrained": tiny_qwen, "model.added_tokens": True, "data.size": 6, "data.length_groups": 2}
    assert cli(*words_for("sft", tmp_path / "sft", job, start, {"microbatches": 2})).status == 0
    assert 0 < np.mean([row["dropped"] for row in logged(tmp_path / "sft")]) < 1

    adapt = {"model.from_run": tmp_path / "sft", "model.lora_rank": 2, "model.lora_alpha": 4, "model.base_bits": 4}
    reward = {"grpo.reward": "blog", "grpo.group_size": 2, "model.remat": True, "steps": 2}
    assert cli(*words_for("grpo", tmp_path / "grpo", job, adapt, reward)).status == 0
    assert {"reward/strict_format", "completion_tokens", "cut_off"} < set(logged(tmp_path / "grpo")[0])
    run = open_run(str(tmp_path / "grpo"))
    assert len(run.weights.trainable) == 2 * 7 * 2 and run.weights.frozen["layers.0.q_proj.codes"].dtype == np.int8

    lora = {"model.from_run": tmp_path / "grpo", "model.lora_rank": 2, "model.lora_alpha": 4, "model.base_bits": 8}
    assert cli(*words_for("sft", tmp_path / "lora", job, lora, {"data.max_moves": 2})).status == 0
    assert cli("export", f"--workdir={tmp_path / 'lora'}", f"--out={tmp_path / 'out'}").status == 0
    run, tokens = open_run(str(tmp_path / "lora")), list(range(390, 430))
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(tmp_path / "out")
    message = {"role": "user", "content": strings.instruction("bars") + SNAKE}
    prompt = run.task.policy.vocabulary.prompts(
        (3, 3), run.task.policy.problems(run.task.config.board).maze_tokens.grid(parse_puzzle(SNAKE))[None]
    )[0]
    assert theirs.apply_chat_template([message], add_generation_prompt=True)["input_ids"] == prompt.tolist()
    assert np.abs(run.weights.trainable["layers.1.down_proj.lora_b"]).max() > 1e-3
    ours = our_logits(run.task.policy, run.weights, tokens)
    np.testing.assert_allclose(ours, their_logits(tmp_path / "out", tokens)[-len(ours) :], atol=1e-3)
