"""Sweeps, and their reports in each format."""

import csv
import html.parser
import io

import pytest
from etils import epath

from maze_jax.config import load_config
from maze_jax.experiments.report import compare_runs, runs_under
from maze_jax.reporting.tables import Sheet
from maze_jax.training.run_folder import RunFolder
from tests.support import as_flags

HOSTILE = '=cmd|"<script>x</script>" $a_b$ \\ %'
TINY = {"steps": 4, "model.match_params": 5000, "data.eval_size": 16, "optimizer.name": "adamw", "model.layers": 1}


def finished(folder, preset, accuracies, **changes):
    for seed, accuracy in enumerate(accuracies):
        run = RunFolder(folder / f"{preset}{len(changes)}-{seed}")
        run.begin(load_config(f"configs/compare.py:{preset}", changes | {"seed": seed}), {})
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


@pytest.mark.parametrize(("batch", "label", "ends"), [(16, "Step", [100, 100]), (8, "Examples seen", [1600, 800])])
def test_curves_of_unlike_batches_are_drawn_by_examples(tmp_path, batch, label, ends):
    finished(tmp_path, "aux", [0.5], batch_size=16)
    finished(tmp_path, "byte", [0.5], batch_size=batch)
    for folder in tmp_path.iterdir():
        (folder / "metrics.jsonl").write_text('{"step": 100, "loss": 1.0}\n')
    axes = compare_runs(runs_under(epath.Path(tmp_path))).learning_curves().axes[0]
    assert (axes.get_xlabel(), [line.get_xdata()[-1] for line in axes.lines]) == (label, ends)


def test_users_text_stays_text_in_csv_and_latex(cli, tmp_path):
    finished(tmp_path, "aux", [0.5, 0.5])
    finished(tmp_path, "byte", [0.25, 0.25], name=HOSTILE)
    _, row = csv.DictReader(io.StringIO(cli("report", tmp_path, "--format=csv").out))
    assert (row["name"], row["difference"]) == ("'" + HOSTILE, "-0.25")
    latex = Sheet(["[x]"], [["$a_b$ \\ % <"]], "a\nb").latex().splitlines()
    assert (latex[0], latex[3], latex[5]) == (r"% a\nb", r"{[}x] \\", r"\$a\_b\$ \textbackslash{} \% \textless{} \\")


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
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
