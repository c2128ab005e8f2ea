import json
import shutil

import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

import maze_jax
from benchmarks.compile_check.check import lower_for_tpu
from maze_jax.config.lm_memory import LmMemoryOptions
from maze_jax.config.loading import load_config
from maze_jax.config.models import built_in_keys
from maze_jax.config.registry import GATED_MEMORY
from maze_jax.config.resuming import defining_keys
from maze_jax.env.maze import cell_grid
from maze_jax.errors import InputError
from maze_jax.experiments.comparison import Arm
from maze_jax.lm import hub, weights
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm_memory.answering import Answerer
from maze_jax.lm_memory.model import ExampleMetrics, places_on_board
from maze_jax.lm_memory.questions import DECLINED, KINDS, WHERE
from maze_jax.lm_memory.scores import _others
from maze_jax.lm_memory.wordings import wordings_of
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights
from maze_jax.trees import take
from maze_jax.world.data.walks import Shape, blank_walks
from tests.support import (
    as_flags,
    config_for,
    logged,
    optimised,
    position_record,
    their_logits,
    untrained_run,
    write_lines,
)

CONFIG = "configs/lm_memory.py"
SMALL = {"data.families": "3x4-rivers", "data.horizons": "1,2", "data.eval_families": "3x4-rivers-2step"}
SMALL |= {"model.width": 32, "data.eval_size": 100, "batch_size": 32, "data.walks_per_question": 1}


@pytest.fixture(scope="module")
def settings(tiny_qwen, learnt):
    return SMALL | {"model.pretrained": str(tiny_qwen), "model.from_run": str(learnt)}


@pytest.fixture(scope="module")
def adapted(settings, tmp_path_factory):
    """To be steered, a random decoder needs LoRA, and norms that leave its logits room."""
    folder = shutil.copytree(settings["model.pretrained"], tmp_path_factory.mktemp("decoder"), dirs_exist_ok=True)
    arrays = {name: np.full_like(x, 1.5) if "norm" in name else x for name, x in hub.read_weights(folder).items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    changes = {
        "model.pretrained": str(folder),
        "steps": 500,
        # A random decoder knows no synonyms, and needs more of the gradient for fewer kinds of answer.
        "data.varied_wordings": False,
        "model.probe_weight": 1.0,
        "data.questions": "where,beside,blocked",
        "model.reads_moves": True,
        "model.lora_rank": 8,
        "checkpoint_every": 500,
        "log_every": 100,
    }
    with optimised():
        return maze_jax.train(CONFIG, tmp_path_factory.mktemp("adapted"), settings | changes)


def task_of(settings, preset="", **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return make_task(load_config(f"{CONFIG}:{preset}" if preset else CONFIG, settings | changes))


def table_of(task, count=4):
    walks = take(task.world.splits.held_out("test").walks, slice(count))
    return walks, task.answerer.prompter.rows(task.answerer.prompts(walks, [WHERE] * count), ["(1, 2)"] * count, 48, 9)


def test_a_builtin_model_can_be_the_memory(tiny_qwen):
    task = task_of(SMALL | {"model.pretrained": str(tiny_qwen), "model.from_run": "builtin:cellular"})
    frozen = first_weights(task).frozen
    for name, array in maze_jax.load_run("builtin:cellular").weights.items():
        np.testing.assert_array_equal(frozen[f"memory.{name}"], array)
    assert task.assets().keys() >= {"memory.json", "trained_layouts.json"}


@pytest.mark.slow
def test_it_learns_to_answer_from_the_memory_and_not_without_it(adapted):
    scores = adapted.evaluate(questions=True)
    assert scores.accuracy == adapted.result.test.accuracy > 0.8
    for kind in ("where", "beside", "blocked"):
        seen = scores.by_question[kind]["seen"]
        assert seen.accuracy > seen.most_frequent_share + 0.1
        assert scores.by_question[kind]["unseen"].most_frequent_share == seen.most_frequent_share
    assert "Most frequent answer" in repr(scores)
    misled = adapted.evaluate(other_maze=True)
    assert misled.accuracy < 0.3 and "another record" in misled.note


@pytest.mark.slow
def test_predict_decodes_what_eval_scores_and_takes_a_question(adapted, cli, tmp_path):
    file = tmp_path / "records.jsonl"
    maze_jax.generate_records(file, family="3x4-rivers", horizon=2, count=40, split="test")
    records = [json.loads(line) for line in file.read_text().splitlines()]
    plain = adapted.predict(records)
    assert np.mean([a == b["target"] for a, b in zip(plain, records, strict=True)]) == adapted.evaluate(file).accuracy

    asked = [
        record | {"question": ("Is the way up blocked?", " Where  am I?\n")[n % 2]} for n, record in enumerate(records)
    ]
    lines = cli("predict", f"--workdir={adapted.workdir}", f"--data={write_lines(file, asked)}", "--json").json
    answers = [line["prediction"] for line in lines["predictions"]]
    assert set(answers[::2]) == {"yes", "no"}
    assert [f"<POS>{answer}</POS>" for answer in answers[1::2]] == plain[1::2]
    with pytest.raises(InputError, match="line 1: it has a question, which only predict takes"):
        adapted.evaluate(file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"question": 3}, "record 1: 'question' must be a string"),
        ({"question": "why " * 300}, "1,200 characters, above the limit of 1,000"),
        ({"question": "a", "Question": "b"}, "two questions"),
        ({"question": "\ud800"}, "surrogate"),
        (
            position_record(actions=["up"] * 40_000),
            "record 1: with its answer it takes .* more than the model's 32,768",
        ),
    ],
)
def test_a_bad_record_is_refused(adapted, fields, message):
    with pytest.raises(InputError, match=message):
        adapted.predict([position_record() | fields])


@pytest.mark.slow
def test_show_has_the_frames_of_the_memory_and_the_answers_of_the_language_model(adapted, learnt):
    record = position_record(actions=["down", "right"])
    scene = maze_jax.show(record, run=adapted)
    np.testing.assert_array_equal(scene.frames_FHWD, maze_jax.load_run(learnt).frames(record))
    assert np.count_nonzero(scene.beliefs[-1]) == 1
    assert repr(scene.replace(beliefs=0 * scene.beliefs)).count("none on the board") == 3
    assert adapted.predict([record]) == [f"<POS>{divmod(int(scene.beliefs[-1].argmax()), 4)}</POS>"]


@pytest.mark.slow
def test_a_run_on_files_keeps_its_frozen_weights_once_and_unchanged_and_resumes_alone(settings, tiny_qwen, tmp_path):
    borrowed = {key: shutil.copytree(settings[key], tmp_path / key) for key in ("model.pretrained", "model.from_run")}
    maze_jax.generate_records(tmp_path / "train.jsonl", family="3x4-rivers", horizon=2, count=64)
    own = settings | borrowed | {"data.train_files": str(tmp_path / "train.jsonl"), "data.eval_size": 4, "log_every": 1}
    own = {key: str(value) for key, value in own.items()} | {
        "optimizer.schedule": "constant",
        "optimizer.warmup_steps": 0,
    }
    own |= {"optimizer.name": "adamw", "data.walks_per_question": 4}
    whole = maze_jax.train(CONFIG, tmp_path / "whole", own | {"steps": 4})
    maze_jax.train(CONFIG, tmp_path / "parts", own | {"steps": 2})
    for folder in borrowed.values():
        shutil.rmtree(folder)
    resumed = maze_jax.train(CONFIG, tmp_path / "parts", own | {"steps": 4})
    assert [row["loss"] for row in logged(resumed.workdir)] == [row["loss"] for row in logged(whole.workdir)]
    # Neither this run's file nor its test split holds these layouts, but the memory's stream does.
    maze_jax.generate_records(tmp_path / "more.jsonl", family="3x4-rivers", horizon=2, count=4, seed=1)
    assert (resumed.evaluate(tmp_path / "more.jsonl").seen_records, resumed.result.test.seen_records) == (4, 0)

    base = weights.from_transformers(hub.read_weights(tiny_qwen), hub.architecture_in(hub.read_files(tiny_qwen)))
    memory, first = maze_jax.load_run(settings["model.from_run"]).weights, maze_jax.load_run(resumed.workdir, "first")
    frozen = {f"lm.{name}": x for name, x in base.items()} | {f"memory.{name}": x for name, x in memory.items()}
    for name, array in frozen.items():
        np.testing.assert_array_equal(resumed.weights[name], array)
    saved = Checkpoints(tmp_path / "parts").newest().groups["last"]
    assert saved.keys() == resumed.weights.keys() - frozen.keys()
    assert not np.array_equal(saved["bridge.out.kernel"], first.weights["bridge.out.kernel"])


def test_without_soft_tokens_it_is_the_base_model_and_with_them_as_transformers_reads_them(settings, tiny_qwen):
    import torch
    import transformers

    def nll_of(logits, answer):
        return -jax.nn.log_softmax(logits[-len(answer) :])[np.arange(len(answer)), answer].sum()

    for preset in ("map_in_prompt", "constant"):
        task = task_of(settings, preset)
        held, (walks, _) = first_weights(task), table_of(task, 1)
        rows = task.answerer.prompter.rows(task.answerer.prompts(walks, [WHERE]), ["(1, 2)"], 200, 9)
        prompt, answer = (x[x != PAD_ID].tolist() for x in (rows.prompts_BP, rows.answers_BN))
        if preset == "constant":
            model = transformers.AutoModelForCausalLM.from_pretrained(tiny_qwen, dtype=torch.float32)
            text = model.get_input_embeddings()(torch.tensor(prompt + answer[:-1]))
            soft, at = torch.tensor(np.array(held.trainable["constants"])), len(prompt) - 1
            logits = model(inputs_embeds=torch.cat([text[:at], soft, text[at:]])[None]).logits[0].detach().numpy()
        else:
            assert "+---+" in task.answerer.prompter.text(rows.prompts_BP[0])
            logits = their_logits(tiny_qwen, prompt + answer[:-1])
        ours = task.answerer.evaluate(
            held, task.world.splits.held_out("test").subset(np.arange(1)), [WHERE], ["(1, 2)"]
        )
        np.testing.assert_allclose(ours.nll[0], nll_of(logits, answer), rtol=1e-5)


@pytest.mark.parametrize("control", ["none", "no_update"])
def test_the_map_reaches_only_the_memory_and_the_answer_reaches_nothing(settings, control):
    task = task_of(settings, model__control=control)
    held, (walks, rows) = jax.device_put(first_weights(task)), table_of(task)
    assert "+" not in task.answerer.prompter.text(rows.prompts_BP[0])
    assert ("Moves" in task.answerer.prompter.text(rows.prompts_BP[0])) == (control == "no_update")

    @jax.jit
    def soft(walks):
        model = task.answerer.bind(held)
        return model.listen(model.read(walks), rows).soft_BKD

    np.testing.assert_array_equal(soft(walks), soft(walks.replace(position=walks.position + 1)))
    assert not np.allclose(soft(walks), soft(walks.replace(maze=take(walks.maze, [1, 2, 3, 0]))))
    assert np.array_equal(soft(walks), soft(walks.replace(actions=walks.actions ^ 1))) == (control == "no_update")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["reference", "map_in_prompt"])
def test_the_other_designs_train(tiny_qwen, tmp_path, preset):
    own = {"model.pretrained": str(tiny_qwen), "steps": 2, "batch_size": 4, "optimizer.name": "adamw"}
    own |= {"data.families": "2x3-keys-2step", "data.eval_families": "2x3-keys-2step", "data.eval_size": 4}
    own |= {"memory.width": 8, "memory.spatial_layers": 1, "model.width": 8} if preset == "reference" else {}
    run = maze_jax.train(f"{CONFIG}:{preset}", tmp_path, own)
    first = maze_jax.load_run(tmp_path, "first").weights
    changed = {name for name, array in run.weights.items() if np.abs(array - first[name]).max() > 1e-5}
    assert changed >= {"memory.gru.dense_h.kernel"} if preset == "reference" else "lm.layers.0.q_proj.lora_b" in changed
    assert not any(name.startswith("lm.") and "lora" not in name for name in changed)
    assert run.history[-1]["too_long"] == 0 and not run.result.ignored


@pytest.mark.parametrize(
    ("changes", "trained"),
    [
        ({}, {"probe", "bridge"}),
        ({"model__tune": True}, {"probe", "bridge", "memory"}),
        ({"model__from_run": "", "memory__name": "spatial", "memory__width": 8}, {"probe", "bridge", "memory"}),
        ({"model__control": "constant", "model__lora_rank": 2}, {"constants", "lm"}),
    ],
)
def test_what_trains(settings, changes, trained):
    task = task_of(settings, **changes)
    assert {name.split(".")[0] for name in task.shapes() if task._trains(name)} == trained


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.from_run": "absent"}, "absent holds no run. `maze-jax --config=configs/seq.py` trains one"),
        ({"model.pretrained": "./absent"}, "config.model.pretrained (./absent): there is no such folder"),
        ({"model.pretrained": ""}, "must name the language model"),
        ({"model.from_run": "", "memory.name": "byte"}, "the byte model keeps no frames"),
        ({"model.from_run": "", "memory.name": "spatial", "memory.canvas": "5,5"}, "config.memory.canvas (5, 5)"),
        ({"model.from_run": "", "memory.options.depth": 2}, "config.memory.options.depth is not an option"),
        (
            {"model.from_run": "", "memory.name": GATED_MEMORY, "data.eval_families": "5x5-keys"},
            "memory.canvas (9, 17)",
        ),
        ({"model.from_run": "", "memory.name": GATED_MEMORY, "memory.width": 250}, "config.memory.width (250)"),
        ({"data.walks_per_question": 3}, "config.batch_size (32) must be a multiple of 3"),
        ({"data.walks_per_question": 2, "model.probe_weight": 0}, "only a probe learns from the other walks"),
        ({"model.control": "map_in_prompt"}, "nothing to train without config.model.lora_rank"),
        ({"data.questions": "beside"}, "must include where"),
        ({"data.questions": "where,why"}, "must be one of where, beside, blocked"),
        ({"data.foreign": True}, "come from our rules"),
    ],
)
def test_a_bad_config_is_refused(cli, settings, tmp_path, changes, message):
    outcome = cli(f"--config={CONFIG}", f"--workdir={tmp_path / 'run'}", *as_flags(settings | changes))
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "run/run.json").exists()


def test_a_memory_must_have_learned_positions(settings, tmp_path):
    untrained_run(tmp_path, config_for("text", {"model.width": 8, "model.layers": 1}))
    with pytest.raises(InputError, match="is a run of the text task"):
        task_of(settings, model__from_run=str(tmp_path)).assets()


def test_keys_without_effect_are_named(settings):
    def unused(**changes):
        return task_of(settings, **changes).config.unused_keys()

    bridge = {f"model.{name}" for name in ("from_run", "tune", "width", "heads", "reads_question", "probe_weight")}
    bridge.add("model.reads_moves")
    memory = {f"memory.{name}" for name in built_in_keys()}
    assert {key for key in unused() if not key.startswith("data.")} == memory
    assert unused(model__control="constant").keys() - unused().keys() == bridge
    new = unused(model__from_run="")
    assert "model.tune" in new and "memory.width" not in new and {"memory.slots", "memory.dropout"} <= new.keys()
    assert "memory.options.depth" in unused(memory__options__depth=2)
    assert "memory.layers" in unused(model__from_run="", memory__name=GATED_MEMORY)


def test_the_bridge_sees_every_wall_of_the_board_and_no_padding():
    maze = take(blank_walks(Shape(4, 4, 1), 1).maze, 0).replace(size=np.array([2, 3]))
    for cells, lines, columns in ((cell_grid((4, 4)), 2, 3), (cell_grid((9, 17)) // (2, 4), 5, 13)):
        expected = np.all(cell_grid(cells.shape[:2]) < (lines, columns), -1)
        np.testing.assert_array_equal(places_on_board(cells, maze), expected)


def test_another_maze_is_another_of_the_same_size():
    walks = blank_walks(Shape(5, 5, 1), 6)
    walks.maze.size[:] = [(4, 4), (5, 5)] * 3
    walks.maze.start[:, 0] = [0, 0, 1, 1, 2, 1]  # Rows 3 and 5 have the same map.
    assert _others(walks).tolist() == [2, 3, 4, 1, 0, 1]
    with pytest.raises(InputError, match="only one is 5x5"):
        _others(take(walks, np.array([0, 2, 3, 5])))


def test_a_report_pairs_a_run_with_its_controls():
    configs = (load_config(f"{CONFIG}{preset}") for preset in ("", ":constant", ":no_update", ":map_in_prompt"))
    assert len({repr(Arm("", defining_keys(config), {}).problem) for config in configs}) == 1


@pytest.mark.slow
def test_the_step_lowers_for_a_tpu_without_a_callback_which_would_keep_it_out_of_the_cache(settings):
    lowered = lower_for_tpu(load_config(CONFIG, settings))
    assert "stablehlo.dot_general" in lowered
    assert "callback" not in lowered and "stablehlo.send" not in lowered


def test_a_batch_asks_every_kind_and_declines_the_other_questions(settings):
    task = task_of(settings)
    batches = task.objective().dataset(range(32))
    batch = batches[3]
    assert set(batch.kind.tolist()) == set(range(len(KINDS)))
    answers = list(map(task.answerer.prompter.text, batch.rows.answers_BN))
    assert [answer == DECLINED for answer in answers] == (batch.kind == KINDS.index("other")).tolist()
    chex.assert_trees_all_equal(task.objective().dataset(range(16, 32))[3], take(batch, slice(16, 32)))
    assert not np.array_equal(batch.rows.prompts_BP, batches[4].rows.prompts_BP)


def test_validation_and_test_have_unseen_wordings_of_their_own(settings, monkeypatch):
    task = task_of(settings, data__eval_size=20)
    asked = []

    def evaluate(self, weights, dataset, questions, answers):
        asked.append(set(questions))
        return ExampleMetrics(np.zeros(len(dataset)), np.ones(len(dataset), bool))

    monkeypatch.setattr(Answerer, "evaluate", evaluate)
    for split, other in (("valid", "test"), ("test", "valid")):
        task.score(None, LmMemoryOptions(split=split, questions=True))
        assert asked[-1] & set(wordings_of(split)["other"]) and not asked[-1] & set(wordings_of(other)["other"])
