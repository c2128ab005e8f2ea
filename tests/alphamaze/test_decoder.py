"""The decoder against `transformers`, and its weights, sampler and tokenizer."""

import json
import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.parse import parse_puzzle
from maze_jax.config.recipes import SMOLLM2
from maze_jax.errors import InputError
from maze_jax.lm import decoder, hub, quantization, sampler, weights
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import Options
from maze_jax.lm.sampler import Sampler
from maze_jax.nn.spec import is_adapter
from maze_jax.training.task import make_task
from tests.support import SNAKE, config_for, our_logits, their_logits

pytestmark = pytest.mark.slow


def task_on(model, changes=None):
    return make_task(
        config_for("alphamaze_sft", {"model.pretrained": str(model), "data.family": "3x3-dfs"}, changes or {})
    )


def prompt_of(task):
    grid = task.policy.problems(task.config.board).maze_tokens.grid(parse_puzzle(SNAKE))
    return task.policy.vocabulary.prompts((3, 3), grid[None])[0].tolist()


def test_logits_match_a_random_qwen2(tiny_qwen):
    task, tokens = task_on(tiny_qwen), np.random.default_rng(0).integers(0, 400, 40).tolist()
    ours = our_logits(task.policy, task.init(None), tokens)
    np.testing.assert_allclose(ours, their_logits(tiny_qwen, tokens)[-len(ours) :], atol=1e-4)


LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Llama", {"rope_parameters": LLAMA3_ROPE | {"original_max_position_embeddings": 32, "rope_theta": 100.0}}),
        ("Qwen3", {"tie_word_embeddings": True}),
    ],
)
def test_logits_match_a_random_llama_3_and_qwen3(kind, settings, tiny_qwen, tmp_path):
    import torch
    import transformers

    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=408, num_hidden_layers=2, head_dim=16, **sizes, **settings
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    model.save_pretrained(folder := shutil.copytree(tiny_qwen, tmp_path / "model"))
    task, tokens = task_on(folder), np.random.default_rng(0).integers(0, 400, 40).tolist()
    ours = our_logits(task.policy, task.init(None), tokens)
    np.testing.assert_allclose(ours, their_logits(folder, tokens)[-len(ours) :], atol=1e-4)
    assert Architecture.from_json(task.policy.architecture.to_json()) == task.policy.architecture


def test_a_model_on_the_hub_is_refused_before_its_weights_are_asked_for(tmp_path, monkeypatch):
    asked = []
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, allow_patterns: asked.extend(allow_patterns) or tmp_path
    )
    with pytest.raises(InputError, match="model_type is 'gpt2'"):
        hub.locate("some/model")
    assert asked == ["config.json"]


def test_prompt_and_logits_match_smollm2():
    transformers, name = pytest.importorskip("transformers"), SMOLLM2["model.pretrained"]
    try:
        folder = hub.locate(name)
    except InputError as error:
        pytest.skip(f"{name}: {error}")
    task, message = task_on(name), {"role": "user", "content": strings.instruction("bars") + SNAKE}
    tokens = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [message], add_generation_prompt=True
    )
    assert prompt_of(task) == tokens["input_ids"] and len(prompt_of(task)) <= task.policy.vocabulary.prompt_width(
        (3, 3)
    )
    ours = our_logits(task.policy, task.init(None), prompt_of(task))
    np.testing.assert_allclose(ours, their_logits(folder, prompt_of(task))[-len(ours) :], atol=1e-3)


def test_the_published_model_has_its_size_and_memory():
    """R1-Distill-Qwen-1.5B, by shapes alone."""
    shape = Architecture(151_936, 1536, 8960, layers=28, heads=12, kv_heads=2, head_width=128, kind="qwen2")
    plain, adapted = (
        weights.decoder_spec(shape, o) for o in (Options(), Options(jnp.bfloat16, 128, base_bits=4, remat=True))
    )
    assert sum(array.size for array in plain.shapes.values()) == 1_777_088_000
    adapters = sum(array.size for name, array in adapted.shapes.items() if is_adapter(name))
    assert adapters == 128 * 28 * (2 * 2 * 1536 + 2 * (1536 + 256) + 3 * (1536 + 8960))
    assert 3.0 < sum(array.size * array.dtype.itemsize for array in adapted.shapes.values()) / 2**30 < 3.1

    def log_probabilities(parameters):
        model = adapted.bind(parameters)
        return model.log_probabilities(model.prefill(jnp.zeros((1, 612), int)), jnp.zeros((1, 4, 4096), int))[0]

    assert jax.eval_shape(log_probabilities, adapted.shapes).shape == (1, 4, 4096)


def test_cached_decoding_agrees_with_uncached_whatever_the_padding(tiny_qwen):
    task = task_on(tiny_qwen)
    held, keys = task.init(None), jax.random.split(jax.random.key(0), 2)
    prompts = np.array([[-1, -1, -1, 7, 8, 9], [3, 4, 5, 6, 7, 8]])

    def sample(sampler, prompts, keys):
        return np.array(jax.jit(lambda w: sampler(m := task.policy.bind(w), m.prefill(prompts), keys))(held))

    greedy = sample(Sampler(8, (1,)), prompts, keys)[:, 0]
    for prompt, completion in zip(prompts.tolist(), greedy.tolist(), strict=True):
        logits = our_logits(task.policy, held, [token for token in prompt if token >= 0] + completion[:-1], 8)
        assert logits.argmax(-1).tolist() == completion

    stopped = sample(Sampler(8, (1, int(greedy[0, 2]))), prompts, keys)[0, 0].tolist()
    end = greedy[0].tolist().index(greedy[0, 2]) + 1
    assert stopped == [*greedy[0, :end], *[-1] * (8 - end)]

    drawn = sample(Sampler(1, (1,), temperature=0.2, samples=4000), prompts, keys)[1].ravel()
    expected = jax.nn.softmax(our_logits(task.policy, held, prompts[1].tolist(), 1)[0] / 0.2)
    np.testing.assert_allclose(np.bincount(drawn, minlength=408) / 4000, expected, atol=0.025)


def test_chunked_logits_and_remat_change_nothing_and_bfloat16_little(tiny_qwen, monkeypatch):
    tokens = np.random.default_rng(0).integers(0, 400, (2, 2, 9))

    def loss_and_gradient(changes):
        task = task_on(tiny_qwen, changes)

        def loss(trainable):
            model = task.policy.spec.bind(trainable)
            return model.log_probabilities(model.prefill(tokens[:, 0]), tokens)[0].mean()

        return jax.jit(jax.value_and_grad(loss))(task.init(None).trainable)

    plain, rounded = loss_and_gradient({}), loss_and_gradient({"precision": "bfloat16"})
    assert 0 < abs(rounded[0] - plain[0]) < 0.02
    monkeypatch.setattr(decoder, "_LOGITS_AT_ONCE", 5 * 408)
    chex.assert_trees_all_close(loss_and_gradient({"model.remat": True}), plain, atol=1e-5)


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_is_within_half_a_step_and_takes_its_bits(bits):
    kernel = np.random.default_rng(0).normal(size=(70, 5)).astype(np.float32)
    held = quantization.pack(kernel, bits)
    assert held["codes"].nbytes == 96 * 5 * bits // 8
    assert np.abs(quantization.unpack(held, 70) - kernel).max() <= np.abs(kernel).max() / (2**bits - 2) + 1e-6


def test_new_tokens_start_near_the_mean_in_both_matrices(tiny_qwen):
    before, task = task_on(tiny_qwen).init(None).trainable, task_on(tiny_qwen, {"model.added_tokens": True})
    after, new = task.init(None).trainable, [token for token in prompt_of(task) if token >= 400]
    assert task.policy.architecture.vocabulary == 432 and len(new) > 27
    assert task.policy.vocabulary.decode(prompt_of(task)) == f"<s>User: {strings.instruction('bars')}{SNAKE} Bot:"
    for name in weights.TOKEN_ROWS:
        np.testing.assert_array_equal(after[name][:400], before[name][:400])
        assert np.std(after[name][400:] - before[name][:400].mean(0)) == pytest.approx(0.3 * 1e-5**0.5, rel=0.15)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ("config.json", {"rope_parameters": {"rope_type": "yarn"}}, "scaled rotary"),
        ("config.json", {"rope_scaling": {"type": "yarn"}}, "scaled rotary"),
        ("config.json", {"partial_rotary_factor": 0.5}, "part of each head"),
        ("config.json", {"num_key_value_heads": 4}, "does not fit its config.json"),
        ("tokenizer_config.json", {"chat_template": "{% if %}"}, "chat template"),
        ("tokenizer.json", {"model": 3}, "tokenizer.json is damaged"),
        ("model.safetensors", None, "model.safetensors is damaged"),
    ],
)
def test_a_model_that_we_cannot_take_is_refused(tiny_qwen, tmp_path, file, change, message):
    folder = shutil.copytree(tiny_qwen, tmp_path / "model", ignore=shutil.ignore_patterns("*.jinja"))
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | change) if change else "version")
    with pytest.raises(InputError, match=f"config.model.pretrained .*{message}"):
        task_on(folder).init(None)


def test_prompts_read_in_parts_give_the_same_context(tiny_qwen, monkeypatch):
    task = task_on(tiny_qwen)
    model, prompts = task.bind(task.init(None)), np.random.default_rng(0).integers(-1, 400, (6, 5))
    whole = jax.jit(lambda prompts: model.prefill(prompts))(prompts)
    monkeypatch.setattr(decoder, "_VALUES_IN_CACHE", 2 * 5 * 24)
    in_parts = jax.jit(lambda prompts: model.prefill(prompts))
    assert "scan[" in str(in_parts.trace(prompts).jaxpr)
    chex.assert_trees_all_close(in_parts(prompts), whole, atol=1e-5)


def test_a_large_vocabulary_is_sampled_by_its_probabilities():
    tokens, shares = np.array([3, 200, 700, 4999]), np.array([0.1, 0.2, 0.3, 0.4])
    logits = jnp.full((2000, 5000), -jnp.inf).at[:, tokens].set(np.log(shares) + 7)
    drawn = jax.jit(sampler._draw)(jax.random.key(0), logits)
    np.testing.assert_allclose(np.mean(drawn[:, None] == tokens, 0), shares, atol=0.04)
    assert np.isin(drawn, tokens).all()
