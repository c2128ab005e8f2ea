"""Folders as the Hub has them load, and export, as `transformers` would have it."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import scipy.spatial
from etils import epath

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.parse import parse_puzzle
from maze_jax.errors import InputError
from maze_jax.lm import hub
from maze_jax.training.task import make_task
from maze_jax.trees import stack
from tests.support import SNAKE, config_for, our_logits, their_logits

pytestmark = pytest.mark.slow

CHAT = [{"role": "user", "content": strings.instruction("bars") + SNAKE}]
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}assistant:"


@pytest.fixture
def folder(tiny_qwen, tmp_path):
    return shutil.copytree(tiny_qwen, tmp_path / "model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def task_on(folder, **changes):
    keys = {"model.pretrained": str(folder), "data.family": "3x3-dfs", "data.max_reply_tokens": 30}
    return make_task(config_for("alphamaze_sft", keys, changes))


def exported(task):
    out = epath.Path(task.config.model.pretrained).parent / "export"
    task.export(task.init(None), out, overwrite=True)
    return out


def our_prompt(task):
    grid = task.policy.problems((3, 3)).maze_tokens.grid(parse_puzzle(SNAKE))
    return task.policy.vocabulary.prompts((3, 3), grid[None])[0].tolist()


def their_prompt(folder, **options):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, **options)


@pytest.mark.parametrize("stored", ["two matrices", "one matrix twice", "the head alone"])
def test_a_config_that_says_tied_gives_the_logits_of_transformers(folder, stored):
    edit(folder / "config.json", tie_word_embeddings=True)
    arrays = hub.read_weights(folder)
    if stored == "one matrix twice":
        arrays["lm_head.weight"] = arrays["model.embed_tokens.weight"].copy()
    if stored == "the head alone":
        del arrays["model.embed_tokens.weight"]
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    task = task_on(folder)
    tokens = list(range(100, 120))
    ours = our_logits(task.policy, task.init(None), tokens)
    assert task.policy.architecture.tied == (stored != "two matrices")
    for source in (folder, exported(task)):
        np.testing.assert_allclose(ours, their_logits(source, tokens)[-len(ours) :], atol=1e-4)


def test_the_index_decides_which_files_hold_the_weights(folder):
    arrays = hub.read_weights(folder)
    weight_map = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(arrays)}
    for shard in set(weight_map.values()):
        safetensors.numpy.save_file({n: x for n, x in arrays.items() if weight_map[n] == shard}, folder / shard)
    safetensors.numpy.save_file({name: 0 * x for name, x in arrays.items()}, folder / "model_old.safetensors")
    np.testing.assert_equal(hub.read_weights(folder), arrays)

    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"neither model\.safetensors nor"):
        hub.read_files(folder)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": weight_map}))
    np.testing.assert_equal(hub.read_weights(folder), arrays)

    (folder / "part-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"no part-1\.safetensors, which its"):
        hub.read_weights(folder)
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "../model.safetensors"}}))
    with pytest.raises(InputError, match="files of the same folder"):
        hub.read_weights(folder)


def test_an_export_replaces_a_model_but_not_the_files_beside_it(folder, tmp_path):
    out = tmp_path / "export"
    out.mkdir()
    for name in ("model-00001-of-00002.safetensors", "model.safetensors.index.json", "model_old.safetensors"):
        (out / name).write_text("earlier")
    exported(task_on(folder))
    assert sorted(path.name for path in out.glob("model*")) == ["model.safetensors", "model_old.safetensors"]


def test_a_plain_generate_on_an_export_gives_the_completion_of_eval(folder):
    import transformers

    theirs = {"eos_token_id": 0, "do_sample": True, "repetition_penalty": 1.5, "max_length": 20}
    (folder / "generation_config.json").write_text(json.dumps(theirs))
    task = task_on(folder)
    out = exported(task)
    [answer] = task.bench.answer(task.init(None), [stack([parse_puzzle(SNAKE)])])
    model = transformers.AutoModelForCausalLM.from_pretrained(out)
    prompt = their_prompt(out, return_tensors="pt")
    tokens = model.generate(**prompt)[0, prompt["input_ids"].shape[1] :].tolist()
    assert len(tokens) == answer.tokens == 30
    assert task.policy.vocabulary.completion(tokens) == answer.completion
    assert model.generation_config.eos_token_id == [1, 0]  # Training ends each reply with the tokenizer's token, 1.


def test_without_a_generation_config_the_model_stops_at_the_tokens_of_its_config(folder):
    (folder / "generation_config.json").unlink()
    edit(folder / "config.json", eos_token_id=0)
    assert task_on(folder).policy.vocabulary.stops == (1, 0)


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        ("{{ strftime_now('%Y') if strftime_now is defined else 'Long ago' }}. " + TURNS, "Long ago. user:"),
        ("  {% set today = strftime_now('%d %B %Y') %}{{ today }}. " + TURNS, "01 January 2025. user:"),
        ("{{ strftime_now('%Y') }}. " + TURNS + "<think>\n\n", "2025. user:"),
        ("{% for n in [1, 2] %}{% if n == 1 %}{% continue %}{% endif %}{{ n }}{% endfor %}" + TURNS, "2user:"),
        ("{% generation %}Hello. {% endgeneration %}" + TURNS, "Hello. user:"),
        (None, "<s>You are"),
    ],
    ids=["date or fallback", "date", "date and think", "continue", "generation", "none"],
)
def test_an_export_gives_the_prompt_of_training_on_any_day(folder, template, opening):
    if template:
        (folder / "chat_template.jinja").write_text(template)
    else:
        (folder / "chat_template.jinja").unlink()
    task = task_on(folder)
    ours = our_prompt(task)
    assert task.policy.vocabulary.decode(ours).startswith(opening)
    assert "<think>" not in task.policy.vocabulary.decode(ours)
    assert their_prompt(exported(task), strftime_now="another clock")["input_ids"] == ours


def test_an_export_splits_text_by_the_tokenizer_file_that_training_used(folder):
    """The class that this model names would join a space to a digit, where its file splits digits off first."""
    import transformers

    stored = json.loads((folder / "tokenizer.json").read_text())
    digits = {"type": "Digits", "individual_digits": True}
    edit(
        folder / "tokenizer.json",
        pre_tokenizer={"type": "Sequence", "pretokenizers": [digits, stored["pre_tokenizer"]]},
    )
    edit(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    edit(folder / "config.json", model_type="llama")
    task = task_on(folder)
    text = "Go.  1"
    [ours] = task.policy.vocabulary.encode([text])
    assert transformers.AutoTokenizer.from_pretrained(folder).encode(text) != ours
    assert transformers.AutoTokenizer.from_pretrained(exported(task)).encode(text) == ours


def test_an_end_token_may_be_named_in_the_older_file(folder):
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    del settings["eos_token"], settings["added_tokens_decoder"]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match="names no eos_token"):
        task_on(folder).init(None)
    (folder / "special_tokens_map.json").write_text('{"eos_token": "<s>"}')
    assert task_on(folder, **{"model.added_tokens": True}).policy.vocabulary.stops[0] == 0


def test_a_bare_prompt_is_the_grid_alone_and_an_export_makes_it_from_the_published_one(folder):
    task = task_on(folder, **{"model.bare_prompt": True, "model.added_tokens": True})
    ours = our_prompt(task)
    grid = SNAKE.replace("<|blank|>", "").replace("\n", "")
    assert task.policy.vocabulary.decode(ours) == f"<s>{grid}\n"
    assert task.policy.vocabulary.prompt_width((3, 3)) == len(ours) == 1 + 2 * 9 + 2 + 1
    assert their_prompt(exported(task))["input_ids"] == ours


def test_with_frozen_layers_only_those_above_them_train_and_added_tokens_start_from_their_words(folder):
    task = task_on(folder, **{"model.frozen_layers": 1, "model.added_tokens": True})
    trainable, frozen = task.init(None)
    assert {name.split(".q_proj")[0] for name in trainable if "q_proj" in name} == {"layers.1"}
    assert {"norm.scale", "lm_head"} < trainable.keys() and {"embed_tokens", "layers.0.q_proj.kernel"} < frozen.keys()
    adapted = task_on(folder, **{"model.frozen_layers": 1, "model.lora_rank": 2}).init(None).trainable
    assert len(adapted) == 14 and all(name.startswith("layers.1.") for name in adapted)

    vocabulary = task.policy.vocabulary
    tokens = [token for [token] in vocabulary.encode(strings.added_tokens((3, 3), "bars"))]
    named = vocabulary.encode(["<|up_left_wall|>", "<|1-2|>", "<|2-1|>"])
    assert [vocabulary.decode(vocabulary.words_of(token)) for [token] in named] == [" up left wall", " c1", " b2"]
    rows = frozen["embed_tokens"] - frozen["embed_tokens"][: min(tokens)].mean(0)
    spelled = np.stack([rows[vocabulary.words_of(token)].sum(0) for token in tokens])
    assert np.corrcoef(spelled.ravel(), rows[tokens].ravel())[0, 1] > 0.6
    assert scipy.spatial.distance.pdist(rows[tokens]).min() > 0.2 * np.linalg.norm(rows, axis=1).mean()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.frozen_layers": 2}, "leaves none of the model's 2 to train"),
        ({"model.frozen_layers": 1, "shard_weights": True}, "cannot go with config.shard_weights"),
        ({"model.frozen_layers": 1, "model.pretrained": ""}, "frozen_layers needs trained ones"),
        ({"model.bare_prompt": True, "model.pretrained": ""}, "bare_prompt needs config.model.pretrained"),
    ],
)
def test_a_saving_that_cannot_work_is_refused(folder, changes, message):
    with pytest.raises(InputError, match=message):
        task_on(folder, **changes).shapes()
