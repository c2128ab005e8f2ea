"""Parity with the reference implementation, by way of `import`."""

import json

import jax
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.models.tokens import PAD
from maze_jax.nn.layers import NO_DROPOUT
from maze_jax.training.stored import open_run

FIXTURES = ["byte", "byte-state2", "aux", "spatial-visual-only", "spatial-full-text"]


def settings_and_arrays(shared, name):
    path = shared / f"reference/{name}.weights.safetensors"
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["model_config"]), load_file(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", FIXTURES)
def test_logits_match_the_reference(name, shared, cli, tmp_path):
    weights = shared / f"reference/{name}.weights.safetensors"
    assert cli("import", f"--checkpoint={weights}", f"--workdir={tmp_path}").status == 0
    run = open_run(tmp_path)
    predictor = run.task.predictor
    table = run.task.splits.read_checked([str(shared / "reference/records.jsonl")])

    @jax.jit
    @jax.vmap
    def outputs(walk):
        model, example = predictor.spec.bind(run.weights.trainable), predictor.encode(walk)
        logits = {"logits": model.logits(example)[0]}
        if name == "aux":
            logits["head_logits"] = model.head_logits(example, model.prefill(example, NO_DROPOUT), NO_DROPOUT)
        return logits, model.targets(example)[0], model.score(example)

    logits, targets, score = outputs(table.walks)
    expected = load_file(shared / f"reference/{name}.expected.safetensors")
    assert {key.split(".")[0] for key in expected} == {"loss", *logits}
    for record in range(4):
        for kind, ours in logits.items():
            np.testing.assert_allclose(ours[record][targets[record] != PAD], expected[f"{kind}.{record}"], 0, 1e-4)
        np.testing.assert_allclose(score.nll[record] / score.weight[record], expected[f"loss.{record}"], 0, 1e-4)


@pytest.mark.slow
def test_a_pt_file_imports_as_its_safetensors_do_and_predicts(shared, cli, tmp_path):
    torch = pytest.importorskip("torch")
    settings, arrays = settings_and_arrays(shared, "byte")
    state = {name: torch.tensor(array) for name, array in arrays.items()}
    saved = {"format": "agimaze_predict.byte_transformer.v1", "model_config": settings, "model_state_dict": state}
    torch.save(saved, tmp_path / "model.pt")
    assert cli("import", f"--checkpoint={tmp_path}/model.pt", f"--workdir={tmp_path}/run").status == 0
    records = f"--data={shared}/reference/records.jsonl"
    expected = load_file(shared / "reference/byte.expected.safetensors")
    scores = cli("eval", f"--workdir={tmp_path}/run", records, "--json").json
    assert scores["target_byte_nll"] == pytest.approx(np.mean([expected[f"loss.{i}"] for i in range(4)]), abs=1e-4)
    lines = cli("predict", f"--workdir={tmp_path}/run", records).out.splitlines()
    assert [json.loads(line)["prediction"][0] for line in lines] == [
        chr(expected[f"logits.{i}"][0].argmax()) for i in range(4)
    ]

    rollout = {"initial_context": "START", "depth": 2}
    torch.save(
        saved | {"format": "agimaze_predict.byte_transformer.txt_trace.v1", "rollout": rollout}, tmp_path / "t.pt"
    )
    assert cli("import", f"--checkpoint={tmp_path}/t.pt", f"--workdir={tmp_path}/text").status == 0
    config = open_run(tmp_path / "text").task.config
    assert (config.task, config.data.depth, config.data.context) == ("text", 2, "start")

    for contents, cause in [(saved | {"format": "other.v1"}, "its format is 'other.v1'"), (range(3), "plain weights")]:
        torch.save(contents, tmp_path / "other.pt")
        refused = cli("import", f"--checkpoint={tmp_path}/other.pt", f"--workdir={tmp_path}/other")
        assert refused.status == 2 and cause in refused.err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda settings, arrays: settings.update(d_model=32), "but its model_config calls for"),
        (lambda settings, arrays: settings.update(n_layers=1), "has no place for"),
        (lambda settings, arrays: settings.update(experts=8), "experts"),
        (lambda settings, arrays: settings.clear(), "no model_config"),
        (lambda settings, arrays: arrays.pop("norm.bias"), "lacks 1 weights"),
        (lambda settings, arrays: arrays.update({"output.weight": arrays["output.weight"] + 1}), "not tied"),
    ],
)
def test_another_kind_or_shape_is_refused(change, cause, shared, cli, tmp_path):
    settings, arrays = settings_and_arrays(shared, "byte")
    change(settings, arrays)
    save_file(arrays, tmp_path / "changed.safetensors", {"model_config": json.dumps(settings)})
    refused = cli("import", f"--checkpoint={tmp_path}/changed.safetensors", f"--workdir={tmp_path}/run")
    assert refused.status == 2 and cause in refused.err
    assert not (tmp_path / "run").exists()


def test_a_text_file_is_refused(cli, tmp_path):
    (tmp_path / "notes.pt").write_text("these are not weights")
    refused = cli("import", f"--checkpoint={tmp_path}/notes.pt", f"--workdir={tmp_path}/run")
    assert refused.status == 2 and "neither a PyTorch" in refused.err


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_older_aux_format_imports_without_its_training_head(version, shared, cli, tmp_path):
    settings, arrays = settings_and_arrays(shared, "aux")
    settings, arrays = (
        {n: x for n, x in each.items() if not n.startswith("aux_target")} for each in (settings, arrays)
    )
    settings |= {"aux_denoise_weight": 0.1, "aux_mask_rate": 0.2, "aux_mask_span_length": 3}
    metadata = {"model_config": json.dumps(settings), "format": f"agimaze_predict.aux_transformer.{version}"}
    save_file(arrays | {"aux_denoise_head.bias": np.zeros(3)}, tmp_path / "old.safetensors", metadata)
    assert cli("import", f"--checkpoint={tmp_path}/old.safetensors", f"--workdir={tmp_path}/run").status == 0
    tokens = open_run(tmp_path / "run").weights.trainable["tokens.embedding"]
    np.testing.assert_array_equal(tokens, arrays["token_embedding.weight"])


def test_a_history_of_one_is_the_whole_history_as_in_the_reference(shared, cli, tmp_path):
    settings, arrays = settings_and_arrays(shared, "spatial-visual-only")
    save_file(arrays, tmp_path / "all.safetensors", {"model_config": json.dumps(settings | {"temporal_history": 1})})
    assert cli("import", f"--checkpoint={tmp_path}/all.safetensors", f"--workdir={tmp_path}/run").status == 0
    assert open_run(tmp_path / "run").task.config.model.history > MAX_ACTIONS
