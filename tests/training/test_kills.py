import pytest

from tests.training.kills import file_data, run_with_kills

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["generated", "files"])
def test_a_run_killed_during_a_save_ends_as_an_unbroken_one(source, tmp_path):
    assert run_with_kills(tmp_path, file_data(tmp_path) if source == "files" else {}, kills=1, seed=0) == 1
