"""Positions by line and column."""

import numpy as np
import pytest
from flax import nnx

from maze_jax.models.tokens import Transcript, to_tokens
from maze_jax.nn.layers import Block
from maze_jax.nn.positions import rotate, waves
from tests.support import config_for


def test_a_byte_s_coordinates_are_its_line_and_column():
    coordinates = Transcript(to_tokens(["ab\ncde\nf"])[0], None, None).coordinates
    assert coordinates.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [1, 2], [1, 3], [2, 0], [2, 1]]


def test_a_rotary_product_depends_on_the_offset_alone():
    query, key = np.random.default_rng(0).normal(size=(2, 1, 1, 16)).astype(np.float32)

    def product(here, there):
        return float(np.sum(rotate(query, np.array([here])) * rotate(key, np.array([there]))))

    same, shifted, turned = product((1, 2), (3, 6)), product((5, 9), (7, 13)), product((1, 2), (5, 4))
    assert abs(same - shifted) < 1e-4 < 0.1 < abs(same - turned)


@pytest.mark.slow
def test_every_place_of_the_canvas_has_its_own_waves():
    vectors = np.asarray(waves(np.argwhere(np.ones((9, 17))), 32))
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=-1) + 9 * np.eye(len(vectors))
    assert distances.min() > 1 and not vectors[:, 16:].any()


def test_a_column_step_of_a_half_makes_two_columns_one_line():
    x = np.ones((1, 1, 16), np.float32)
    np.testing.assert_allclose(rotate(x, np.array([(3, 8)]), 0.5), rotate(x, np.array([(3, 4)])), atol=1e-6)
    np.testing.assert_allclose(waves(np.array([(3, 8)]), 32, 0.5), waves(np.array([(3, 4)]), 32), atol=1e-6)


def test_locality_starts_as_a_bias_towards_neighbours_and_masks_nothing():
    changes = {"model.name": "byte", "model.heads": 1, "model.rotary": True, "model.locality": 1.5}
    factory = config_for("seq", changes).model.layer_factory(nnx.Rngs(0), np.float32)
    attention, at = Block(factory, 16).attention, np.array([(0, 0), (1, 0), (5, 0)])
    keys = attention.keys(np.zeros((3, 16), np.float32), at).keys[0]
    expected = [1.5 * (4 + np.cos(2 * np.pi * line / np.array([4, 8, 16, 32])).sum()) for line in (0, 1, 5)]
    np.testing.assert_allclose(keys @ attention.query.bias[...] / 4, expected, rtol=1e-5)
