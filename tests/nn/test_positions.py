"""Positions by line and column."""

import numpy as np
import pytest

from maze_jax.models.tokens import Transcript, to_tokens
from maze_jax.nn.positions import rotate, waves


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
