import pytest

from tests.alphamaze.jobs import MODEL, SMALL
from tests.support import read_lines


@pytest.fixture(scope="session")
def golden(shared):
    return read_lines(shared / "alphamaze/golden.jsonl")


@pytest.fixture(scope="session")
def half_trained(trained_once):
    return trained_once("half_trained", "configs/alphamaze_sft.py", SMALL | MODEL | {"steps": 500})
