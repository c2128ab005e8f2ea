"""An accelerator's choices, taken on a CPU, give the CPU's results; and every model's step lowers for a TPU."""

import os
import re
import subprocess
import sys
import types
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.compile_check import h100
from benchmarks.compile_check.check import lower_for_tpu
from maze_jax import platforms
from maze_jax.config.families import Family
from maze_jax.config.loading import load_config
from maze_jax.env.splits import Split
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import PAD_ID, Options
from maze_jax.lm.sampler import Sampler
from maze_jax.lm.weights import decoder_spec
from maze_jax.nn.attention import KVCache, attend, causal, long_causal_attention
from maze_jax.nn.layers import NO_DROPOUT
from maze_jax.training.objective import Weights
from maze_jax.training.step import Learner, initial_state
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights
from maze_jax.world.data.buckets import cheap_cover
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import Shape
from tests.support import ROOT

SMALL = {"model.width": 8, "model.heads": 2, "model.layers": 1, "batch_size": 4, "microbatches": 1}
WORLD = SMALL | {"data.families": "2x3-keys", "data.length_groups": 1}
FRAME = {"model.spatial_layers": 1, "model.temporal_layers": 1, "model.canvas": (5, 13)}
WALKS = WORLD | {"data.horizons": "2"}
PUZZLES = SMALL | {"data.family": "3x3-dfs"}
GAMES = {"batch_size": 4, "model.width": 8, "data.families": "2x3-keys", "data.pool_size": 4, "data.walk_steps": 4}
MODELS = {
    "seq.py": WALKS,
    "seq.py:byte": WALKS,
    "seq.py:aux": WALKS,
    "seq.py:spatial": WALKS | FRAME,
    "seq.py:full_text": WALKS | FRAME,
    "text.py": WORLD | {"data.depth": 2},
    "explorer.py": GAMES,
    "explorer.py:ppo": GAMES,
    "alphamaze_sft.py": PUZZLES | {"shard_weights": True},
    "alphamaze_grpo.py": PUZZLES | {"model.from_run": "", "shard_weights": True},
}


def test_one_module_asks_what_the_device_is():
    asking = re.compile(r"default_backend|\.platform\b")
    assert [path.name for path in (ROOT / "maze_jax").rglob("*.py") if asking.search(path.read_text())] == [
        "platforms.py"
    ]


@pytest.mark.slow
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine without an NVIDIA driver")
def test_a_job_that_asked_for_a_gpu_does_not_train_on_the_cpu(tmp_path):
    command = [
        sys.executable,
        "-m",
        "maze_jax.main",
        "--config=configs/seq.py",
        "--config.steps=1",
        f"--workdir={tmp_path}",
    ]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"JAX_PLATFORMS": "cuda,cpu"}, capture_output=True)
    assert done.returncode == 2 and b"found only the CPU" in done.stderr and not any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("preset", MODELS)
def test_the_step_lowers_for_a_tpu_and_float32_is_not_rounded(preset):
    text = lower_for_tpu(load_config(f"configs/{preset}", MODELS[preset] | {"precision": "float32"}))
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("precision = [HIGHEST, HIGHEST]" in line for line in products)


@pytest.mark.slow
def test_an_accelerator_multiplies_in_bfloat16_by_default():
    text = lower_for_tpu(load_config("configs/seq.py", WALKS))
    assert re.search(r"dot_general.*xbf16>", text) and "HIGHEST" not in text


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["seq.py", "seq.py:spatial"])
def test_training_as_on_an_accelerator_gives_the_cpu_s_losses(preset):
    changes = {"precision": "float32", "optimizer.warmup_steps": 0, "optimizer.learning_rate": 0.02}
    config = load_config(
        f"configs/{preset}", MODELS[preset] | changes | {"data.horizons": "1,2", "data.length_groups": 2}
    )
    trainable = jax.device_get(first_weights(make_task(config)).trainable)

    def metrics():
        learner = Learner(config, make_task(config).objective(), {})
        return learner.advance(initial_state(config, trainable), [()] * 5, 5).metrics

    with platforms.as_on("tpu"):
        theirs = metrics()
    chex.assert_trees_all_close(theirs, metrics(), rtol=1e-3)


@pytest.mark.slow
def test_a_seed_gives_the_same_mazes_without_a_loop_of_unknown_length():
    stream = Stream(tuple(map(Family.parse, ("3x3-keys-2step", "4x4-rivers-2step", "4x5-varied-2step"))), "seq")
    walks = jax.jit(jax.vmap(lambda number: stream.numbered(0, Split.TRAIN, number)))
    numbers = np.arange(2000)
    with platforms.as_on("tpu"):
        theirs = walks(numbers)
        assert "while[" not in str(walks.trace(numbers).jaxpr)
    assert "while[" in str(walks.trace(numbers).jaxpr)
    chex.assert_trees_all_equal(theirs, walks(numbers))


@pytest.fixture
def short_blocks(monkeypatch):
    """After it is called, a few tokens count as long."""
    monkeypatch.setattr("maze_jax.nn.attention._QUERIES_PER_BLOCK", 4)

    def shorten():
        for module in ("nn.attention", "lm.decoder"):
            monkeypatch.setattr(f"maze_jax.{module}.LONG_SEQUENCE", 5)

    return shorten


def test_a_decoder_s_long_attention_gives_the_plain_one_s_gradients(short_blocks):
    shape = Architecture(vocabulary=11, width=16, mlp_width=8, layers=2, heads=4, kv_heads=2, head_width=4)
    spec, random = decoder_spec(shape, Options()), np.random.default_rng(0)
    weights = {name: random.normal(size=like.shape).astype(np.float32) / 2 for name, like in spec.shapes.items()}
    prompts, replies = random.integers(11, size=(2, 7)), random.integers(11, size=(2, 3, 9))
    prompts[0, :3] = PAD_ID

    def gradients():
        def total(weights):
            model = spec.bind(weights)
            return model.log_probabilities(model.prefill(jnp.asarray(prompts)), jnp.asarray(replies))[0].sum()

        traced = jax.jit(jax.value_and_grad(total)).trace(weights)
        return traced.lower().compile()(weights), str(traced.jaxpr).count("scan[")

    plain, loops = gradients()
    short_blocks()
    long, more_loops = gradients()
    assert more_loops > loops
    chex.assert_trees_all_close(long, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("mask", [None, causal(7)], ids=["all", "causal"])
def test_a_world_model_s_long_attention_gives_the_plain_one_s_values(short_blocks, mask):
    queries, *source = np.random.default_rng(0).normal(size=(3, 2, 7, 4)).astype(np.float32)
    mix = jax.jit(lambda queries, source: attend(queries, KVCache(*source), mask, NO_DROPOUT))
    plain = mix(queries, source)
    short_blocks()
    with platforms.as_on("tpu"):
        assert "scan[" in str(mix.trace(queries, source).jaxpr)
        chex.assert_trees_all_close(mix(queries, source), plain, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "width", "asked"), [("bfloat16", 8, True), ("bfloat16", 12, False), ("float32", 8, False)]
)
def test_cudnn_is_asked_within_its_limits_alone_and_without_a_mask(monkeypatch, dtype, width, asked):
    real = jax.nn.dot_product_attention
    calls = []

    def stand_in(queries, keys, values, implementation=None, **options):
        calls.append((implementation, queries.shape[1], keys.shape[1], options))
        return real(queries, keys, values, **options)

    # Five queries after four earlier tokens. Rows have no padding, some, and some that reaches the first query.
    queries, keys, values = jnp.asarray(np.random.default_rng(0).normal(size=(3, 3, 9, 2, width)) / 2, dtype)
    inputs = queries[:, 4:], keys[:, :, :1], values[:, :, :1]
    visible_BK = np.arange(9) >= np.array([0, 3, 5])[:, None]
    mask = (visible_BK[:, None] & np.tri(9, dtype=bool)[4:])[:, None]

    def value_and_gradients(attention):
        mixed, pullback = jax.vjp(lambda *arrays: attention(*arrays) * visible_BK[:, 4:, None, None], *inputs)
        return jax.tree.map(jnp.float32, (mixed, pullback(inputs[0])))

    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    with platforms.as_on("cuda"):
        ours = jax.jit(lambda: value_and_gradients(lambda *arrays: long_causal_attention(*arrays, visible_BK)))()
    assert calls == [("cudnn", 10, 10, {"scale": 1.0, "is_causal": True})] * asked
    expected = jax.jit(lambda: value_and_gradients(lambda *arrays: real(*arrays, mask=mask, scale=1.0)))()
    chex.assert_trees_all_close(ours, expected, atol=0.03)


@pytest.mark.parametrize(
    ("capability", "precision", "has_cudnn"),
    [("7.0", "float32", False), ("7.5", "float32", False), ("8.0", "bfloat16", True), ("12.0", "bfloat16", True)],
)
def test_a_gpu_multiplies_in_bfloat16_from_ampere_on(monkeypatch, capability, precision, has_cudnn):
    client = types.SimpleNamespace(platform_version="PJRT C API\ncuda 12090")
    card = types.SimpleNamespace(platform="gpu", client=client, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert (platforms.choices().precision, platforms.choices().has_cudnn) == (precision, has_cudnn)


def test_scoring_long_replies_keeps_to_what_cudnn_takes(short_blocks):
    short_blocks()
    with platforms.as_on("cuda"), h100.with_cudnn():
        task = make_task(load_config("configs/alphamaze_sft.py", PUZZLES | {"model.width": 16}))
        rows = np.zeros((3, 7), np.int32), np.zeros((3, 9), np.int32), np.arange(3)
        complete = jax.jit(task.bench._complete, static_argnums=0)
        assert "dot_product_attention" in str(complete.trace(Sampler(2, ()), Weights(task.shapes(), {}), rows).jaxpr)


def test_the_gradient_of_long_attention_keeps_to_what_cudnn_takes():
    def total(queries, keys):
        return long_causal_attention(queries, keys, keys, np.ones((1, 9), bool)).sum()

    queries, keys = jnp.zeros((1, 5, 2, 8), jnp.bfloat16), jnp.zeros((1, 9, 1, 8), jnp.bfloat16)
    with platforms.as_on("cuda"), h100.with_cudnn():
        assert "dot_product_attention_bwd" in str(jax.make_jaxpr(jax.grad(total))(queries, keys))


def test_long_replies_are_scored_in_fewer_rows_so_that_their_cache_fits():
    bench = make_task(load_config("configs/alphamaze_sft.py", PUZZLES | {"model.width": 512})).bench
    shape = bench._policy.architecture
    tokens = 2**30 // (3 * shape.layers * 2 * shape.kv_heads * shape.head_width)
    assert [bench._rows_per_device(count) for count in (tokens // 4, tokens, 4 * tokens)] == [8, 3, 1]


def test_buckets_are_padded_to_one_only_where_they_are_alike():
    halves = np.array([0.5, 0.5])
    assert cheap_cover([Shape(3, 4, 2), Shape(4, 3, 8)], halves) == Shape(4, 4, 8)
    assert cheap_cover([Shape(30, 30, 8), Shape(3, 3, 500)], halves) is None
