"""A run that began under an earlier version of a preset goes on with the same command, on its stored settings."""

import pytest

from maze_jax.api.resuming import config_to_train, workdir_to_train
from maze_jax.config.loading import bundled_presets, read_config
from maze_jax.devices import cores
from maze_jax.errors import InputError
from maze_jax.experiments.plan import plan_sweep
from maze_jax.runs.folder import RunFolder
from maze_jax.training.task import make_task

# The main job of ea99984, where it differs from today's.
RELEASED = {"steps": 10_000, "batch_size": 32, "model.width": 48, "optimizer.learning_rate": 5e-3}
RELEASED |= {"optimizer.schedule": "cosine", "optimizer.b2": 0.999}
RELEASED_LAPTOP = {
    "byte-a": {"steps": 36_000, "model.layers": 3},
    "spatial-a": {"steps": 6000, "batch_size": 16, "model.unroll": 4, "optimizer.learning_rate": 6e-3},
    "byte-c": {"steps": 52_000},
    "spatial-c": {"steps": 12_000, "batch_size": 16, "optimizer.learning_rate": 6e-3},
}


def begun(workdir, file, overrides):
    """Returns the state of a run that has saved some work."""
    config = make_task(read_config(file).load(overrides)).resolved_config()
    folder = RunFolder(workdir)
    folder.begin(config, {})
    folder.finish({"steps": config.steps})
    return folder.read()


@pytest.mark.parametrize("overrides", [{}, {"seed": 3, "steps": 50}, {"model.name": "byte"}, {"model.width": 32}])
def test_the_same_command_gives_the_stored_settings(tmp_path, overrides):
    for name, then in (("old", RELEASED | overrides), ("new", overrides)):
        state = begun(tmp_path / name, "configs/seq.py", then)
        assert config_to_train("configs/seq.py", overrides, state) == state.config


@pytest.mark.parametrize("preset", RELEASED_LAPTOP)
def test_a_retuned_laptop_preset_gives_the_stored_settings(tmp_path, preset):
    file = f"configs/laptop.py:{preset}"
    state = begun(tmp_path, file, RELEASED_LAPTOP[preset])
    assert config_to_train(file, {}, state) == state.config


def test_such_a_run_can_be_extended_but_not_changed(tmp_path):
    state = begun(tmp_path, "configs/seq.py", RELEASED)
    extended = config_to_train("configs/seq.py", {"steps": 20_000}, state)
    state.check_config(extended)
    assert (extended.steps, extended.model.width) == (20_000, 48)
    with pytest.raises(InputError, match=r"another config: config\.seed was 0, now 1\. Choose"):
        state.check_config(config_to_train("configs/seq.py", {"seed": 1}, state))


def test_a_preset_that_has_only_gained_steps_does_not_stretch_the_run(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from maze_jax.config import new_config\n"
        "FORMER_PRESETS = {'': [{'steps': 10}, {'steps': 20}]}\n"
        "def get_config():\n    return new_config('seq', {'steps': 30})\n"
    )
    for steps in (10, 20, 30):
        assert config_to_train(file, {}, begun(tmp_path / str(steps), file, {"steps": steps})).steps == steps


@pytest.mark.parametrize(("width", "released_folder"), [(32, "runs/seq-ffb5e2a5"), (48, "runs/seq")])
def test_the_same_command_finds_the_folder_that_it_made(tmp_path, monkeypatch, width, released_folder):
    monkeypatch.chdir(tmp_path)
    file, overrides = read_config("configs/seq.py"), {"model.width": width}
    assert workdir_to_train(file, overrides) != released_folder
    begun(released_folder, file, RELEASED | overrides)
    assert workdir_to_train(file, overrides) == released_folder


def test_a_run_of_today_s_preset_is_not_taken_for_an_earlier_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    begun("runs/seq", "configs/seq.py", {})
    assert workdir_to_train(read_config("configs/seq.py"), {"model.width": 48}) != "runs/seq"


def test_overrides_that_suit_only_the_former_preset_resume_its_run_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, overrides = read_config("configs/laptop.py:spatial-a"), {"microbatches": 8}
    state = begun("runs/laptop-spatial-a", file, RELEASED_LAPTOP["spatial-a"] | overrides)
    assert workdir_to_train(file, overrides) == "runs/laptop-spatial-a"
    assert config_to_train(file, overrides, state) == state.config
    assert [run.config.batch_size for run in plan_sweep(file, overrides=overrides).values()] == [16]
    for other in (RunFolder("new").read_for_training(), begun("today", file, {})):
        with pytest.raises(InputError, match=r"microbatches \(8\) must divide config\.batch_size \(4\)"):
            config_to_train(file, overrides, other)


def test_every_former_preset_belongs_to_a_preset_and_differs_from_it():
    for name, presets in bundled_presets().items():
        file = read_config(name)
        for preset in file.contents.get("FORMER_PRESETS", {}):
            assert preset in presets
            present = file.with_preset(preset)
            assert all(former.load() != present.load() for former in present.former_versions())


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        (["train"], "runs/seq"),
        (["train", "--workdir=mine"], "mine"),
        (["sweep", "--seeds=0,1", "--out=swept"], "swept/seq-seed1"),
    ],
)
@pytest.mark.parametrize(("then", "devices", "is_optimised"), [(RELEASED, 32, True), ({}, 64, False)])
def test_the_cores_are_laid_out_for_the_stored_settings(
    cli, tmp_path, monkeypatch, words, folder, then, devices, is_optimised
):
    laid_out = []

    def lay_out(batch_size, xla_flags):
        laid_out.append((cores.device_count(64, batch_size), not xla_flags))
        raise KeyboardInterrupt  # Nothing needs to train.

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cores, "_lay_out", lay_out)
    begun(folder, "configs/seq.py", then)
    cli(*words, "--config=configs/seq.py")
    assert laid_out == [(devices, is_optimised)]
