"""`generate` and `check`."""

import gzip
import hashlib
import json
import re

import pytest

from maze_jax.world.data import stream
from tests.env import plain_mazes
from tests.env.plain_rules import Game
from tests.support import position_record, read_lines, write_lines


@pytest.mark.slow
def test_every_released_record_replays(shared, cli):
    checked = cli("check", shared / "agimaze/*/*.jsonl", shared / "boards", "--json")
    assert (checked.status, checked.json["records"], checked.json["mismatches"]) == (0, 79_993 + 20 + 1000, 0)


def test_the_records_of_a_second_generator_replay(cli, tmp_path):
    checked = cli("check", write_lines(tmp_path / "set.jsonl", plain_mazes.records(300)), "--json").json
    assert (checked["records"], checked["mismatches"]) == (300, 0)


def test_a_wrong_label_is_named_and_a_missing_one_is_counted(cli, tmp_path):
    records = [position_record(), position_record(target="<POS>(2, 2)</POS>"), position_record(target=None)]
    checked = cli("check", write_lines(tmp_path / "set.jsonl", records))
    assert checked.status == 1
    assert "line 2: the target is <POS>(2, 2)</POS>, but the environment gives <POS>(1, 2)</POS>" in checked.out
    assert "3 records, 1 mismatch, 1 without a target" in checked.out


@pytest.mark.slow
def test_generated_per_step_records_are_decidable_from_their_text(cli, tmp_path):
    out = tmp_path / "set.jsonl"
    cli(
        "generate",
        "--task=per_step",
        "--family=3x4-rivers,6x6-rivers,4x5-pits,5x5-varied",
        "--count=8000",
        f"--out={out}",
    )
    assert cli("check", out, "--json").json == {
        "records": 8000,
        "mismatches": 0,
        "without_target": 0,
        "first_mismatches": [],
    }
    inputs = [record["input"] for record in read_lines(out)[::4]]
    assert any("m" not in text for text in inputs) and any("K" not in text for text in inputs)


@pytest.mark.slow
def test_generated_traces_check_and_each_kind_of_fault_in_one_is_found(cli, tmp_path):
    out = tmp_path / "set.jsonl"
    cli("generate", "--task=text", "--family=4x5-keys,3x4-rivers", "--policy=goal", "--count=200", f"--out={out}")
    assert cli("check", out).status == 0
    traces = [record["trace"] for record in read_lines(out)]
    won, lost = (next(trace for trace in traces if trace.endswith(end)) for end in ("<END>Win</END>\n", "</TXT>\n"))
    assert lost.count("<ACT>") == 50
    faulty = [
        won.replace("<END>Win</END>\n", ""),
        lost + "<END>Win</END>\n",
        won.replace("You pick up the key.", "You leave it."),
        won.replace("<END>", "<ACT>up</ACT>\n<TXT>You leave the labyrinth with the treasure.</TXT>\n<END>"),
    ]
    checked = cli("check", write_lines(out, [{"trace": trace} for trace in faulty]), "--json")
    problems = [mismatch["problem"] for mismatch in checked.json["first_mismatches"]]
    for problem, expected in zip(problems, ["no <END>", "no win", "pick up the key", "after the win"], strict=True):
        assert expected in problem


SEQ = "generate", "--family=3x4-rivers", "--horizon=4", "--count=2500"


@pytest.mark.slow
def test_one_file_shards_and_standard_output_hold_the_same_true_records(cli, tmp_path):
    cli(*SEQ, f"--out={tmp_path}/set.jsonl")
    cli(*SEQ, f"--out={tmp_path}/shards", "--shard_size=1100", "--gzip")
    manifest = json.loads((tmp_path / "shards/manifest.json").read_text())
    shards = [(tmp_path / "shards" / shard["file"]).read_bytes() for shard in manifest["shards"]]
    assert [shard["records"] for shard in manifest["shards"]] == [1100, 1100, 300]
    assert [shard["sha256"] for shard in manifest["shards"]] == [hashlib.sha256(shard).hexdigest() for shard in shards]
    text = (tmp_path / "set.jsonl").read_text()
    assert b"".join(map(gzip.decompress, shards)).decode() == text == cli(*SEQ, "--out=-").out
    for record in read_lines(tmp_path / "set.jsonl"):
        game = Game(record["input"].split("\n</MAP>")[0].removeprefix("<MAP>\n"))
        assert len([game.play(word) for word in re.findall("<ACT>(.*)</ACT>", record["input"])]) == 4
        assert record["target"] == f"<POS>{game.at}</POS>"


@pytest.mark.slow
def test_an_interrupted_set_is_refused_until_it_is_continued(cli, tmp_path, monkeypatch):
    def contents(name):
        return {file.name: file.read_bytes() for file in (tmp_path / name).glob("[!.]*")}

    cli(*SEQ, f"--out={tmp_path}/whole", "--shard_size=1100")
    command, chunks, real = (*SEQ, f"--out={tmp_path}/set", "--shard_size=1100"), iter(range(3)), stream.record_lines

    def until_interrupted(*made):
        if next(chunks, None) is None:
            raise KeyboardInterrupt
        return real(*made)

    with monkeypatch.context() as patch:
        patch.setattr(stream, "record_lines", until_interrupted)
        assert cli(*command).status == 130
    first = tmp_path / "set/shard-00000-of-00003.jsonl"
    assert set(contents("set")) == {"manifest.json", first.name}
    assert "unfinished" in cli("check", tmp_path / "set").err
    inode = first.stat().st_ino
    assert cli(*command).status == 0 and contents("set") == contents("whole") and first.stat().st_ino == inode

    first.write_text("edited")
    assert "differs from its checksum" in cli("check", tmp_path / "set").err
    refused = cli(*command)
    assert refused.status == 2 and "--overwrite" in refused.err and first.read_text() == "edited"


@pytest.mark.slow
def test_nothing_is_replaced_without_overwrite(cli, tmp_path):
    (tmp_path / "mine").write_text("mine")
    assert cli(*SEQ, f"--out={tmp_path}/mine").status == 2 and (tmp_path / "mine").read_text() == "mine"
    assert cli(*SEQ, f"--out={tmp_path}/mine", "--overwrite").status == 0 and len(read_lines(tmp_path / "mine")) == 2500
    (tmp_path / "link").symlink_to("mine")
    cli(*SEQ, f"--out={tmp_path}/link", "--overwrite", "--count=3")
    assert (tmp_path / "link").is_symlink() and len(read_lines(tmp_path / "mine")) == 3
    cli(*SEQ, f"--out={tmp_path}/set", "--shard_size=1100")
    assert "another shard_size" in cli(*SEQ, f"--out={tmp_path}/set", "--shard_size=2000").err
    assert cli(*SEQ, f"--out={tmp_path}/set", "--shard_size=2000", "--overwrite").status == 0
    assert len(list(tmp_path.glob("set/shard-*"))) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["generate", "--family=3x3-keys", "--count=0", "--out=-"], "--count"),
        (["generate", "--family=3x3-keys", "--count=1", "--out=-", "--task=per_step", "--horizon=2"], "one action"),
        (["check", "a", "--config.steps=1"], "a flag of train"),
        (["eval", "--workdir=nowhere"], "not a run folder"),
        (["--config=configs/seq.py", "--coordinator=127.0.0.1:1"], "go together"),
        (["--config=configs/paper.py"], "needs a preset"),
        (["--config=missing.py"], "no such config file"),
        (["dance"], "invalid choice"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(words, cause, cli):
    refused = cli(*words)
    assert (refused.status, refused.out, len(refused.err.splitlines())) == (2, "", 1) and cause in refused.err
