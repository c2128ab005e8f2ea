"""Sweeps, and their reports in each format."""

import contextlib
import csv
import html.parser
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from etils import epath

import maze_jax
from maze_jax.config import load_config
from maze_jax.experiments import published
from maze_jax.experiments.report import compare_runs, runs_under
from maze_jax.reporting.tables import Table
from maze_jax.runs.folder import RunFolder
from maze_jax.training.objective import Weights
from maze_jax.training.task import make_task
from maze_jax.world.analysis import extrapolation
from maze_jax.world.predictor import Predictor
from tests.figures import assert_printable
from tests.support import as_flags

HOSTILE = '=cmd|"<script>x</script>" $a_b$ \\ %'
TINY = {"steps": 4, "model.match_params": 5000, "data.eval_size": 16, "optimizer.name": "adamw", "model.layers": 1}


def finished(folder, preset, accuracies, **changes):
    for seed, accuracy in enumerate(accuracies):
        run = RunFolder(folder / f"{preset}{len(changes)}-{seed}")
        run.begin(load_config(f"configs/compare.py:{preset}", changes | {"seed": seed}), {"data": "generated"})
        hard = {"ignore_walls": {"records": 9, "accuracy": accuracy / 2}}
        scores = {"accuracy": accuracy, "interval": [0, 1], "where_wrong": hard}
        run.finish(scores | {"test": scores, "steps": 1500, "parameters": 7, "flops_per_example": 2e6})


def test_means_spreads_and_paired_differences(cli, tmp_path):
    finished(tmp_path, "aux", [0.5, 0.6, 0.7])
    finished(tmp_path, "byte", [0.6, 0.8, 1.0, 0.2])
    finished(tmp_path, "byte", [0.9], **{"data.size": 100})
    aux, byte, small = cli("report", tmp_path, "--json").json["comparison"]
    assert (aux["mean"], aux["deviation"], aux["difference"]) == (pytest.approx(0.6), pytest.approx(0.1), None)
    assert (byte["name"], byte["against"], byte["seeds"], byte["pairs"]) == (
        "compare-byte data.size=0",
        "compare-aux",
        4,
        3,
    )
    half = 4.302653 * 0.1 / 3**0.5
    assert (byte["difference_low"], byte["difference_high"]) == pytest.approx((0.2 - half, 0.2 + half))
    _, hard = cli("report", tmp_path, "--json").json["where_wrong"]
    assert (hard["predictor"], hard["records"], hard["name"]) == ("ignore_walls", 9, byte["name"])
    assert (hard["difference"], hard["difference_high"]) == pytest.approx((0.1, 0.1 + half / 2))
    assert small["pairs"] == 0  # Its training set is another problem.
    assert cli("report", tmp_path, "--against=compare-byte", "--json").json["comparison"][0][
        "difference"
    ] == pytest.approx(-0.2)
    assert "no finished run is named" in cli("report", tmp_path, "--against=gru").err
    assert "0.6000 ± 0.1000" in cli("report", tmp_path).out
    assert r"0.6000 $\pm$ 0.1000" in cli("report", tmp_path, "--format=latex").out


def test_runs_on_sentences_are_also_paired_on_whole_traces(cli, tmp_path):
    finished(tmp_path, "byte", [0.5])
    assert "whole_traces" not in cli("report", tmp_path, "--json").json
    for model, shares in {"byte": [0.2, 0.3, 0.4], "spatial": [0.8, 0.8, 0.8]}.items():
        for seed, share in enumerate(shares):
            run = RunFolder(tmp_path / f"text-{model}-{seed}")
            run.begin(load_config(f"configs/laptop.py:{model}-text", {"seed": seed, "steps": 1500}), {})
            valid = {"accuracy": 0.9, "interval": [0, 1], "trace_accuracy": 0.1, "trace_interval": [0, 1]}
            run.finish(valid | {"test": valid | {"trace_accuracy": share}, "steps": 1500, "parameters": 7})

    byte, spatial = cli("report", tmp_path, "--json").json["whole_traces"]
    half = 4.302653 * 0.1 / 3**0.5
    assert (byte["mean"], spatial["against"]) == (pytest.approx(0.3), "laptop-byte-text")
    assert (spatial["difference"], spatial["difference_high"]) == pytest.approx((0.5, 0.5 + half))
    assert "0.5000 (0.2516 to 0.7484)" in cli("report", tmp_path).out.partition("Whole traces right")[2]
    on_validation = cli("report", tmp_path, "--split=valid", "--json").json["whole_traces"]
    assert [row["mean"] for row in on_validation] == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize(("batch", "label", "ends"), [(16, "Step", [100, 100]), (8, "Examples seen", [1600, 800])])
def test_curves_of_unlike_batches_are_drawn_by_examples(tmp_path, batch, label, ends):
    finished(tmp_path, "aux", [0.5], batch_size=16)
    finished(tmp_path, "byte", [0.5], batch_size=batch)
    for folder in tmp_path.iterdir():
        (folder / "metrics.jsonl").write_text('{"step": 100, "loss": 1.0}\n')
    axes = compare_runs(runs_under(epath.Path(tmp_path))).learning_curves().axes[0]
    assert (axes.get_xlabel(), [line.get_xdata()[-1] for line in axes.lines]) == (label, ends)


def test_accuracy_is_drawn_against_the_size_of_the_training_set(cli, tmp_path, caplog):
    scores = {("byte", 0): [0.8, 0.9], ("byte", 1000): [0.5], ("byte", 100): [0.1, 0.3], ("aux", 100): [0.4]}
    for (preset, size), accuracies in scores.items():
        finished(tmp_path / f"runs/{size}", preset, accuracies, **{"data.size": size})
    figure = maze_jax.report(tmp_path / "runs").accuracy_by_size()
    [axes] = figure.axes
    byte, aux = (line.get_xydata() for line in axes.lines)
    np.testing.assert_allclose(byte, [(100, 0.2), (1000, 0.5), (10_000, 0.85)])
    np.testing.assert_allclose(aux, [(100, 0.4)])
    assert {label.get_position()[0]: label.get_text() for label in axes.get_xticklabels()}[10_000] == "Fresh"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["compare-byte", "compare-aux"]
    assert_printable(figure)

    assert "Accuracy by size: " in cli("report", tmp_path / "runs", f"--by_size={tmp_path / 'a.png'}").out
    assert "at least two sizes" in cli("report", tmp_path / "runs/100", f"--by_size={tmp_path / 'b.png'}").err
    sweep = "sweep", "--config=configs/seq.py", "--sizes=5", f"--out={tmp_path / 'new'}"
    refused = cli(*sweep, "--by_size=c.png", "--overwrite")
    assert "at least two --sizes" in refused.err and not (tmp_path / "new").exists()
    assert cli("report", tmp_path / "runs", f"--by_size={tmp_path / 'a.png'}", "--overwrite").status == 0
    assert "no effect" not in caplog.text


def test_no_panel_of_the_curves_mixes_units(tmp_path):
    finished(tmp_path, "byte", [0.5])
    finished(tmp_path, "cellular", [0.5], **{"model.readout": "pointer"})
    for loss, folder in enumerate(sorted(tmp_path.iterdir()), 1):
        row = {"step": 100, "loss": loss, "valid/loss": loss, "valid/target_byte_nll": 0.25}
        (folder / "metrics.jsonl").write_text(json.dumps(row) + "\n")
    figure = maze_jax.report(tmp_path).learning_curves()
    losses = {axes.get_title(): [line.get_ydata()[0] for line in axes.lines] for axes in figure.axes[:3]}
    assert losses == {
        "Training loss (nats a byte)": [1],
        "Training loss (nats an answer)": [2],
        "Validation loss (nats a byte)": [0.25, 0.25],
    }
    assert_printable(figure)


def test_the_plot_has_a_line_for_each_model_on_boards_that_it_takes(tmp_path, monkeypatch):
    finished(tmp_path, "byte", [0.5] * 3)
    finished(tmp_path, "spatial", [0.5] * 3)  # Its canvas holds a 3x3 board, and no more.

    def open_run(workdir, **_):
        config = RunFolder(workdir).config()
        weights = Weights(config.seed, {})
        return SimpleNamespace(task=make_task(config), weights=weights)

    def example_metrics(predictor, seed, dataset):
        return SimpleNamespace(correct=np.arange(len(dataset))[:, None] < 2 * (seed + 1))

    monkeypatch.setattr("maze_jax.api.comparing.open_run", open_run)
    monkeypatch.setattr(Predictor, "example_metrics", example_metrics)
    monkeypatch.setattr(extrapolation, "SIDES", (3, 4))
    monkeypatch.setattr(extrapolation, "LENGTHS", (1, 2))
    figure = maze_jax.report(tmp_path, extrapolate="keys", count=10).plot
    by_size, by_length = figure.axes
    assert (by_size.get_xlabel(), by_length.get_xlabel()) == ("Cells a side (2 actions)", "Actions (3x3 board)")
    _, byte, spatial = by_length.lines
    np.testing.assert_allclose([byte.get_ydata(), spatial.get_ydata()], np.full((2, 2), 0.4))
    for band in by_length.collections:
        assert set(band.get_paths()[0].vertices[:, 1].round(6)) == {0.2, 0.6}
    assert len(by_length.collections) == 2 and list(by_size.lines[2].get_xdata()) == [3]
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["compare-byte (3 seeds)", "compare-spatial (3 seeds)", "stay put"]
    assert_printable(figure)


def without_training(monkeypatch, accuracy_of, facts):
    """Makes a sweep's runs finish at once. As in a released run, the test score is a copy of the validation score."""

    def train(spec, workdir, overrides):
        config = make_task(load_config(spec, overrides)).resolved_config()
        folder = RunFolder(workdir)
        folder.begin(config, facts)
        scores = {"accuracy": accuracy_of(config)}
        folder.finish(scores | {"test": scores, "steps": config.steps, "parameters": 7})
        return SimpleNamespace(result=SimpleNamespace(ignored=()))

    monkeypatch.setattr("maze_jax.api.sweeping.train_in_folder", train)


def test_a_sweep_and_a_report_of_its_folder_subtract_the_same_baseline(tmp_path, monkeypatch):
    without_training(monkeypatch, lambda config: 0.5 if config.model.name == "byte" else 0.75, {})
    presets = ["spatial", "byte"]
    swept = maze_jax.sweep("configs/compare.py", tmp_path, presets=presets, overrides={"model.match_params": 0})
    assert swept.comparison == maze_jax.report(tmp_path).comparison
    assert [(row.against, row.difference) for row in swept.comparison] == [(None, None), ("compare-byte", 0.25)]


def test_a_run_without_test_records_shows_no_test_score(cli, tmp_path, monkeypatch):
    same = {"files": ["valid.jsonl"], "digest": "d", "depth": 8}
    without_training(monkeypatch, lambda config: config.model.width / 64, {"held_out": {"valid": same, "test": same}})
    swept = maze_jax.sweep("configs/seq.py", tmp_path, over={"model.width": [16, 32]})
    assert swept.to_dict()["chosen"][0]["test"] is None and str(swept).count("0.5000     | - ") == 2
    for flags in ([], ["--split=test"]):
        report = cli("report", tmp_path, "--json", *flags).json
        assert [run["test"] for run in report["runs"]] == [None, None]
        assert [row["split"] for row in report["comparison"]] == ["validation"] * 2
    assert cli("report", tmp_path).out.startswith("Validation accuracy over seeds")


def test_a_report_runs_no_config_of_the_current_folder(tmp_path):
    finished(tmp_path / "runs", "byte", [0.5])
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/paper.py").write_text("raise SystemExit('this ran')")
    with contextlib.chdir(tmp_path):
        published._published.cache_clear()
        assert maze_jax.report("runs").comparison[0].mean == 0.5


def test_a_page_on_validation_has_no_wrong_predictions_from_the_test_split(tmp_path):
    finished(tmp_path, "byte", [0.5])
    assert "Left out, since this report is on validation" in maze_jax.report(tmp_path, split="valid").page()


def test_users_text_stays_text_in_csv_and_latex(cli, tmp_path):
    finished(tmp_path, "aux", [0.5, 0.5])
    finished(tmp_path, "byte", [0.25, 0.25], name=HOSTILE)
    _, row = csv.DictReader(io.StringIO(cli("report", tmp_path, "--format=csv").out))
    assert (row["name"], row["difference"]) == ("'" + HOSTILE, "-0.25")
    latex = Table(["[x]"], [["$a_b$ \\ % <"]], "a\nb").latex().splitlines()
    assert (latex[0], latex[3], latex[5]) == (r"% a\nb", r"{[}x] \\", r"\$a\_b\$ \textbackslash{} \% \textless{} \\")


@pytest.mark.slow
def test_a_sweep_trains_each_mix_once_and_its_page_stands_alone(cli, tmp_path):
    flags = "sweep", "--config=configs/compare.py", "--presets=no_temporal", f"--out={tmp_path}", *as_flags(TINY)
    flags += (f"--config.name={HOSTILE}", "--json")
    assert cli(*flags, "--seeds=3", "--sizes=32").err.count(": training") == 1
    again = cli(*flags, "--seeds=3,4", "--sizes=32", f"--curves={tmp_path.parent}/curves.svg")
    assert "Training accuracy" in (tmp_path.parent / "curves.svg").read_text()
    assert (again.err.count(": training"), again.err.count("done already")) == (1, 1)
    [arm] = again.json["comparison"]
    assert arm["seeds"] == 2 and arm["parameters"] == pytest.approx(5000, rel=0.3) and arm["flops_per_example"] > 1e5
    refused = cli(*flags, "--seeds=5,3", "--sizes=32", "--config.batch_size=8")
    assert refused.status == 2 and "batch_size was 16" in refused.err and len(list(tmp_path.iterdir())) == 2

    class Page(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            texts.append(data)

    tags, links, texts = [], [], []
    assert cli("report", tmp_path, f"--html={tmp_path}/page.html").status == 0
    Page().feed((tmp_path / "page.html").read_text())
    assert "script" not in tags and HOSTILE in texts and tags.count("figure") == 4
    assert len(links) == 5 and all(link.startswith("data:image/png") for link in links)
