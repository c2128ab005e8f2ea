import pytest

from maze_jax.main import main
from tests.alphamaze.jobs import MODEL, words_for
from tests.support import read_lines


@pytest.fixture(scope="session")
def golden(shared):
    return read_lines(shared / "alphamaze/golden.jsonl")


@pytest.fixture(scope="session")
def half_trained(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("sft")
    assert main(words_for("sft", workdir, MODEL, {"steps": 500})) == 0
    return workdir
