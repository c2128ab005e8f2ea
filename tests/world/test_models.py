"""What must hold for every model, on random weights large enough for any leak to show."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maze_jax.models.tokens import PAD
from maze_jax.nn import attention
from maze_jax.nn.layers import NO_DROPOUT, gelu
from maze_jax.text.map_text import align
from maze_jax.trees import take
from maze_jax.world.data.records import Record
from maze_jax.world.data.stacking import stack_records
from maze_jax.world.data.walks import Shape
from maze_jax.world.predictor import Predictor
from tests.support import RIVER_MAP, TINY, config_for

SPATIAL = {"model.name": "spatial", "model.history": 3, "model.canvas": (9, 21), "model.frame_width": 4}
MODELS = {
    "byte": {"model.name": "byte", "model.state_tokens": 1},
    "aux": {"model.name": "aux", "model.head_weight": 0.1, "model.latents_per_byte": 2},
    "spatial": SPATIAL,
    "full_text": SPATIAL | {"model.readout": "full_text"},
    "cellular": {"model.readout": "bytes", "model.jump_width": 4, "model.notes": True},
}
CASES = [("seq", name) for name in MODELS] + [("text", name) for name in MODELS if name != "aux"]
ON_THE_GRID = {"model.positions": "grid", "model.rotary": True, "model.frame_width": 0, "model.temporal_layers": 0}
MODELS |= {f"{name} on the grid": MODELS[name] | ON_THE_GRID for name in ("aux", "full_text")}
CASES += [("seq", "aux on the grid"), ("seq", "full_text on the grid")]
ROOMY = Shape(4, 5, 4)  # Tests that can use this shape share one program for each model.


def build(task, settings):
    predictor = Predictor(config_for(task, TINY, {"model.context_length": 1024}, settings))
    random = np.random.default_rng(0)
    shapes = predictor.spec.shapes
    parameters = {name: random.normal(0, 0.5, like.shape).astype(np.float32) for name, like in shapes.items()}
    if "tokens.embedding" in parameters:
        parameters["tokens.embedding"][PAD] = 0  # Else an answer may end before it begins.
    return predictor, parameters


def example_for(predictor, actions=(3, 0, 2, 1), sentences=(5, 9, 30, 2), shape=None, map_text=RIVER_MAP):
    record = Record(align(map_text), bytes(actions), (1, 2), sentences[: len(actions)])
    return jax.jit(predictor.encode)(take(stack_records(["the record"], [record], shape), 0))


@functools.cache
def logits_of(task, name):
    predictor, parameters = build(task, MODELS[name])
    logits = jax.jit(lambda example: predictor.spec.bind(parameters).logits(example))
    return predictor, lambda example: np.asarray(logits(example))


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), CASES)
def test_no_target_byte_changes_an_earlier_output(task, name):
    predictor, logits = logits_of(task, name)
    example, answer = example_for(predictor, shape=ROOMY), 1 if task == "text" else 0
    before, after = logits(example), logits(example.replace(answers=example.answers.at[answer, 9].set(ord("#"))))
    place = 9 - (example.answers.shape[1] - before.shape[1])
    counted = np.array(example.answers[:answer, -before.shape[1] :] != PAD)
    np.testing.assert_array_equal(before[:answer][counted], after[:answer][counted])
    np.testing.assert_array_equal(before[answer, : place + 1], after[answer, : place + 1])
    assert np.abs(before[answer, place + 1] - after[answer, place + 1]).max() > 1e-3


@pytest.mark.parametrize("name", [name for task, name in CASES if task == "text"])
def test_no_later_action_or_sentence_changes_an_earlier_output(name):
    predictor, logits = logits_of("text", name)
    example = example_for(predictor, shape=ROOMY)
    before, after = logits(example), logits(example_for(predictor, (3, 0, 0, 3), (5, 9, 1, 40), ROOMY))
    counted = np.array(example.answers[:2] != PAD)
    np.testing.assert_array_equal(before[:2][counted], after[:2][counted])
    assert np.abs(before[2, 0] - after[2, 0]).max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), CASES)
def test_padding_changes_nothing(task, name):
    predictor, logits = logits_of(task, name)
    tight = example_for(predictor, (3, 0))
    padded = example_for(predictor, (3, 0), shape=ROOMY)
    padded = padded.replace(actions=np.int32([3, 0, 1, 2]))
    expected = logits(tight)
    counted = np.array(tight.answers[:, -expected.shape[1] :] != PAD)
    np.testing.assert_allclose(logits(padded)[: len(expected)][counted], expected[counted], atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), CASES)
def test_decoding_with_a_cache_follows_the_one_pass_argmax(task, name):
    predictor, logits = logits_of(task, name)
    model = predictor.spec.bind(build(task, MODELS[name])[1])
    example = example_for(predictor, shape=ROOMY)
    decoded = jax.jit(model.decode)(example)
    length = np.argmax(np.append(decoded, PAD) == PAD)
    forced = logits(example.replace(answers=example.answers.at[-1].set(decoded)))[-1].argmax(-1)
    given = len(decoded) - len(forced)
    assert length > given + 3
    np.testing.assert_array_equal(forced[: length - given], decoded[given:length])


@pytest.mark.slow
def test_the_pointer_ignores_padding_and_the_answer():
    predictor, parameters = build("seq", {"model.jump_width": 4})
    model = predictor.spec.bind(parameters)
    outputs = jax.jit(lambda example: (model.score(example).nll, model.decode(example)))
    tight, padded = example_for(predictor, (3, 0)), example_for(predictor, (3, 0), shape=ROOMY)
    chex.assert_trees_all_close(outputs(tight), outputs(padded), rtol=1e-4)
    other = tight.replace(position=jnp.array([0, 0]), answers=jnp.zeros_like(tight.answers))
    np.testing.assert_array_equal(outputs(tight)[1], outputs(other)[1])


@pytest.mark.slow
def test_no_target_byte_reaches_the_latents_that_the_head_reads():
    predictor, parameters = build("seq", MODELS["aux"])
    model, example = predictor.spec.bind(parameters), example_for(predictor, shape=Shape(3, 4, 6))
    first_logits = jax.jit(
        lambda example: model.head_logits(example, model.prefill(example, NO_DROPOUT), NO_DROPOUT)[0]
    )
    np.testing.assert_array_equal(first_logits(example), first_logits(example.replace(answers=example.answers * 0)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spatial", "full_text", "cellular"])
def test_the_belief_is_the_chance_of_each_answer_and_an_edit_reaches_it(name):
    predictor, parameters = build("seq", MODELS[name])
    parameters["tokens.embedding"] *= 0.05  # So that an answer's chance is no underflow.
    model, example = predictor.spec.bind(parameters), example_for(predictor)

    def log_belief(edited):
        return jnp.log(model.belief(example, lambda index, frame: jnp.where(index == edited, frame**2, frame))[1, 2])

    plain, early, late = jax.jit(lambda: jax.lax.map(log_belief, jnp.array([9, 0, 4])))()
    np.testing.assert_allclose(plain, -jax.jit(model.score)(example).nll[0], rtol=1e-5)
    assert early != plain != late


@pytest.mark.slow
def test_the_controls_take_away_what_they_say():
    def frames(changes):
        predictor, parameters = build("seq", SPATIAL | changes)
        return parameters, jax.jit(predictor.spec.bind(parameters).frames)(example_for(predictor))

    (same, canvas), (weights, shuffled) = frames({}), frames({"model.memory": "shuffled"})
    chex.assert_trees_all_equal(same, weights)
    assert np.abs(canvas.values - shuffled.values).max() > 0.1 and canvas.cells[3, 6].tolist() == [1, 1]
    weights, slots = frames({"model.memory": "slots", "model.slots": 5})
    assert slots.values.shape == (5, 1, 5, 4) and slots.cells.max() == -1 and "memory.rows.embedding" not in weights
    weights, timeless = frames({"model.temporal_layers": 0})
    assert not any("temporal" in name for name in weights) and np.abs(np.diff(timeless.values, axis=0)).min() > 0


@pytest.mark.slow
def test_read_sharpness_scales_only_the_queries_to_the_frame():
    def first_weights(sharpness):
        predictor, _ = build("text", SPATIAL | {"model.layers": 1, "model.read_sharpness": sharpness})
        return predictor.spec.init(jax.random.key(0))

    plain, queries = first_weights(1.0), "readout.blocks.0.cross.query.kernel"
    chex.assert_trees_all_equal(first_weights(4.0), plain | {queries: 4 * plain[queries]})


@pytest.mark.slow
def test_gate_modes():
    def logits(**settings):
        predictor, parameters = build("seq", MODELS["aux"] | {f"model.{key}": value for key, value in settings.items()})
        shared = build("seq", MODELS["aux"])[1] | {"gates.0": np.float32(0), "gates.1": np.float32(0)}
        return jax.jit(predictor.spec.bind({name: shared[name] for name in parameters}).logits)(example_for(predictor))

    half, whole = logits(gate_mode="fixed", gate_scale=0.5), logits(gate_mode="open", gate_scale=0.1)
    np.testing.assert_allclose(logits(gate_mode="learned"), half, atol=1e-4)
    np.testing.assert_allclose(logits(gate_mode="learned", gate_scale=2), whole, atol=1e-4)
    np.testing.assert_allclose(logits(gate_mode="off"), logits(gate_mode="fixed", gate_scale=0), atol=1e-4)
    assert np.abs(half - whole).max() > 1e-2


@pytest.mark.parametrize("name", ["spatial", "full_text"])
def test_a_step_of_a_trace_equals_that_step_as_its_own_example(name):
    predictor, logits = logits_of("text", name)
    alone = example_for(predictor, (3, 0))
    counted = np.array(alone.answers[1] != PAD)
    whole = example_for(predictor, shape=ROOMY)
    np.testing.assert_allclose(logits(whole)[1][counted], logits(alone)[1][counted], atol=2e-4)


@pytest.mark.parametrize("reveal_map", [False, True])
def test_under_start_no_model_gets_the_walls_unless_the_map_is_revealed(reveal_map):
    predictor, _ = build("text", {"data.context": "start", "data.reveal_map": reveal_map})
    other_map = RIVER_MAP.replace("+   +   +---+   +", "+---+   +   +   +")
    one, other = (jax.tree.leaves(example_for(predictor, map_text=text)) for text in (RIVER_MAP, other_map))
    assert any(np.any(a != b) for a, b in zip(one, other, strict=True)) == reveal_map


def test_attention_by_stairs_and_the_gelu_s_own_slope_give_the_plain_gradient():
    random = np.random.default_rng(0)
    arrays, mask = random.normal(size=(3, 2, 200, 4)).astype(np.float32), attention.causal(200)

    def ours(queries, keys, values):
        return gelu(attention.attend(queries, attention.KVCache(keys, values), mask, NO_DROPOUT))

    def plain(queries, keys, values):
        weights = jax.nn.softmax(queries @ keys.swapaxes(1, 2), where=np.tri(200, dtype=bool))
        return jax.nn.gelu(weights @ values, approximate=False)

    gradients = [jax.jit(jax.grad(lambda arrays, f=f: jnp.sin(f(*arrays)).sum()))(arrays) for f in (ours, plain)]
    np.testing.assert_allclose(*gradients, atol=1e-4)


@pytest.mark.slow
def test_remat_and_dropout():
    settings = SPATIAL | {
        "model.layers": 1,
        "model.spatial_layers": 1,
        "model.temporal_layers": 1,
        "model.dropout": 0.2,
    }

    def gradient(remat):
        predictor, parameters = build("seq", settings | {"model.remat": remat})
        example = example_for(predictor, (3, 0))
        compiled = jax.jit(jax.grad(lambda p, key: predictor.spec.bind(p).score(example, key).nll.sum()))
        return [compiled(parameters, jax.random.key(seed))["write.kernel"] for seed in (0, 1)]

    plain, recomputed = gradient(False), gradient(True)
    chex.assert_trees_all_close(plain, recomputed, atol=1e-4)
    assert np.abs(plain[0] - plain[1]).max() > 1e-3
