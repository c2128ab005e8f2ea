"""The benchmarks' bookkeeping. Nothing here is timed."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import jobs, paired, timing, works


def answer_jobs(monkeypatch, result_of):
    for module in (works, jobs):
        monkeypatch.setattr(module, "run_in_turns", lambda given: list(map(result_of, given)))


def test_the_first_call_is_kept_apart_from_the_rates(monkeypatch):
    now, seconds = [0.0], iter([9.0, 1.0, 0.25, 0.25, 4.0])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def call():
        now[0] += next(seconds)
        return 100

    rates = {"median": 100, "low": 25, "high": 400, "samples": [100, 400, 25]}
    assert timing.measure(call, 3) == rates | {"compile_seconds": 8.0}


def test_the_ratio_is_against_the_fastest_peer_and_absent_unless_all_ran_alike(monkeypatch, capsys):
    rates = {"jumanji_maze": 20, "gymnax_four_rooms": 50, "xland_minigrid": 1, "steps": 100, "train": 7}
    backends = {}

    def result_of(given):
        job = given.name.partition(":")[2]
        if job not in rates:
            return {"unavailable": "not here"}
        return timing.summarise([rates[job]]) | {"backend": backends.get(job, "gpu")}

    def results():
        assert benchmarks.main(["--only=env_steps,train_byte", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    answer_jobs(monkeypatch, result_of)
    first = results()
    assert (first["env_steps"]["ratio"], first["env_steps"]["peer"]) == (2, "gymnax_four_rooms")
    assert first["train_byte"]["ratio"] is None is first["train_byte_bf16"]["ratio"]
    benchmarks.main(["--only=env_steps,train_byte"])
    assert "--reference=DIR" in capsys.readouterr().out
    backends["jumanji_maze"] = "cpu"
    assert results()["env_steps"]["ratio"] is None
    del backends["jumanji_maze"], rates["gymnax_four_rooms"]
    assert results()["env_steps"]["ratio"] is None


@pytest.mark.slow
def test_a_job_runs_in_a_process_of_its_own_and_a_missing_peer_is_no_failure():
    tiny = {"model.width": 8, "model.layers": 1, "data.families": "2x3-keys", "data.horizons": 1, "data.eval_size": 8}
    overrides = tiny | {"steps": 4, "steps_per_call": 2, "optimizer.name": "adamw"}
    learnt = jobs.run_job("ours.models:learn", config="configs/seq.py", overrides=overrides, seconds=1e6)
    assert learnt["steps"] == 4 and learnt["accuracy"] < 1
    assert "pip install" in jobs.run_job("peers.no_such_peer:steps")["unavailable"]
    assert "TypeError" in jobs.run_job("timing:summarise")["failed"]


@pytest.mark.parametrize(("flag", "cause"), [("--only=fast", "no benchmark 'fast'"), ("--reference=.", "has no src")])
def test_bad_flags_are_refused(flag, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        benchmarks.main([flag])
    assert cause in capsys.readouterr().err


def test_jobs_take_turns_and_one_that_fails_leaves_the_others_theirs(tmp_path):
    for name in ("__init__.py", "jobs.py", "timing.py"):
        (tmp_path / "benchmarks").mkdir(exist_ok=True)
        shutil.copy(jobs.ROOT / "benchmarks" / name, tmp_path / "benchmarks")
    (tmp_path / "benchmarks/notes.py").write_text(
        "from benchmarks.timing import wait_for_turn\n"
        "def write(file, letters):\n"
        "    for letter in letters:\n"
        "        wait_for_turn()\n"
        "        with open(file, 'a') as notes:\n"
        "            notes.write(letter)\n"
        "    return {'letters': len(letters)}\n"
    )
    file = tmp_path / "order"
    given = [{"file": str(file), "letters": letters} for letters in ("abc", ["1", 2, "3"], "WXYZ")]
    first, second, third = jobs.run_in_turns([jobs.Job("notes:write", each, root=tmp_path) for each in given])
    assert file.read_text() == "a1WbXcYZ"
    assert (first["letters"], third["letters"]) == (3, 4) and "TypeError" in second["failed"]


def test_each_commit_is_compared_with_each_and_each_ratio_has_an_interval(monkeypatch, capsys):
    rates = {jobs.ROOT: [20, 44, 18], Path("earlier"): [10, 20, 10], Path("first"): [40, 80, 40]}

    def result_of(job):
        seconds = timing.summarise([2 if job.root == jobs.ROOT else 6] * 3)
        return timing.summarise(rates[job.root]) | {"eval_seconds": seconds, "backend": "cpu"}

    answer_jobs(monkeypatch, result_of)
    monkeypatch.setattr(benchmarks, "checkout_of", lambda commit: contextlib.nullcontext(Path(commit)))
    assert benchmarks.main(["--only=dfs_mazes", "--against=earlier,first"]) == 0
    report = capsys.readouterr().out
    assert "this checkout against earlier: 1.99 times as fast (95 % interval 1.55 to 2.56); the other has 10" in report
    assert "rate of earlier against first: 0.25 times as fast" in report
    assert "eval_seconds of this checkout against earlier: 3.00 times as fast" in report


def test_resets_are_paired_with_the_peer_each_in_its_better_layout(monkeypatch, capsys):
    rates = {("ours", False): [1, 1, 1], ("ours", True): [20, 44, 18], ("peers", False): [10, 20, 10]}

    def result_of(job):
        samples = rates.get((job.name.partition(".")[0], bool(job.variables)), [2, 2, 2])
        return timing.summarise(samples) | {"backend": "cpu"}

    answer_jobs(monkeypatch, result_of)
    assert benchmarks.main(["--only=env_resets"]) == 0
    assert "against gymnax: 1.99 times as fast (95 % interval 1.55 to 2.56)" in capsys.readouterr().out


def test_a_commit_that_git_does_not_know_is_refused(capsys):
    assert benchmarks.main(["--against=no-such-commit"]) == 2 and "no-such-commit" in capsys.readouterr().err


def test_a_job_that_the_other_commit_lacks_is_no_failure():
    ours = timing.summarise([1, 2])
    result = paired.compare_commits({paired.THIS: ours, "earlier": {"failed": "no such job"}})
    assert result == ours | {"speed_up": {}, "earlier cannot run it": "no such job"}
