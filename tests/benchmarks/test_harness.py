"""The benchmarks' bookkeeping. Nothing here is timed."""

import contextlib
import json

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import jobs, paired, timing, works


def test_the_first_call_is_kept_apart_from_the_rates(monkeypatch):
    now, seconds = [0.0], iter([9.0, 1.0, 0.25, 0.25, 4.0])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def call():
        now[0] += next(seconds)
        return 100

    assert timing.measure(call, 3) == {"median": 100, "low": 25, "high": 400, "compile_seconds": 8.0}


def test_the_ratio_is_against_the_fastest_peer_and_absent_unless_all_ran_alike(monkeypatch, capsys):
    rates = {"jumanji_maze": 20, "gymnax_four_rooms": 50, "xland_minigrid": 1, "steps": 100, "train": 7}
    backends = {}

    def run_job(name, *_, **arguments):
        job = name.partition(":")[2]
        if job not in rates:
            return {"unavailable": "not here"}
        return timing.summarise([rates[job]]) | {"backend": backends.get(job, "gpu")}

    def results():
        assert benchmarks.main(["--only=env_steps,train_byte", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    for module in (works, benchmarks):
        monkeypatch.setattr(module, "run_job", run_job)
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


def test_two_checkouts_take_turns_and_each_ratio_has_an_interval(monkeypatch, capsys, tmp_path):
    order, rates = [], {jobs.ROOT: iter([20, 44, 18]), tmp_path: iter([10, 20, 10])}

    def run_job(name, *_, root=None, **arguments):
        if root is None:
            return {"backend": "cpu"}
        order.append(root)
        return timing.summarise([next(rates[root])]) | {"eval_seconds": 2 if root == jobs.ROOT else 6}

    for module in (works, benchmarks):
        monkeypatch.setattr(module, "run_job", run_job)
    monkeypatch.setattr(benchmarks, "checkout_of", lambda commit: contextlib.nullcontext(tmp_path))
    assert benchmarks.main(["--only=dfs_mazes", "--against=earlier"]) == 0
    assert order == [tmp_path, jobs.ROOT, jobs.ROOT, tmp_path, tmp_path, jobs.ROOT]
    report = capsys.readouterr().out
    assert "rate: 1.99 times as fast as the other commit (95 % interval 1.55 to 2.56), which has 10" in report
    assert "eval_seconds: 3.00 times as fast" in report


def test_a_commit_that_git_does_not_know_is_refused(capsys):
    assert benchmarks.main(["--against=no-such-commit"]) == 2 and "no-such-commit" in capsys.readouterr().err


def test_a_job_that_the_other_commit_lacks_is_no_failure(tmp_path):
    result = paired.alternate(lambda root: {"failed": "no such job"} if root == tmp_path else {}, tmp_path, 2)
    assert result == {"unavailable": "the other commit cannot run it: no such job"}
