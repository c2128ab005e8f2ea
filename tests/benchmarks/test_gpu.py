"""The GPU script goes on where it stopped, and its commands name what exists."""

from benchmarks import gpu
from benchmarks.works import WORKS
from maze_jax.config.loading import load_config


def test_a_call_stops_in_time_and_the_next_repeats_only_what_is_unfinished(tmp_path):
    def part(script):
        return ["sh", "-c", f'cd "$0"; {script}', tmp_path]

    commands = {
        "first": part("echo once >> count; echo 1"),
        "broken": part("exit 2"),
        "long": part("test -e saved || { trap 'touch saved; exit 143' TERM; sleep 600 & wait; }; echo 2"),
    }
    assert gpu.advance(commands, tmp_path, 3) == gpu.UNFINISHED
    assert not (tmp_path / "long.json").exists()
    assert gpu.advance(commands, tmp_path, 600) == 3
    texts = [(tmp_path / name).read_text() for name in ("count", "first.json", "long.json", "broken.failed")]
    assert texts == ["once\n", "1\n", "2\n", ""]


def test_every_part_names_a_preset_or_a_benchmark(tmp_path):
    parts = dict(gpu.parts(tmp_path, None, None, toy=False))
    for program, first, *_ in parts.values():
        named = first.partition("=")[2]
        assert named in WORKS if program == "benchmarks" else load_config(named).steps > 1000
    assert sum(name.startswith(("t2-", "t3-", "t4-")) for name in parts) == 12
