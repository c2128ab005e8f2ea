"""The tutorial and the reference page, run as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_tutorial_goes_from_an_empty_file_to_an_exact_model(cli, tmp_path, monkeypatch):
    [source] = blocks("own-world.md", "python")
    assert source == (ROOT / "examples/thin_ice.py").read_text()
    assert len(source.splitlines()) <= 60
    (tmp_path / "thin_ice.py").write_text(source)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    outcomes = [cli(*shlex.split(block.replace("\\\n", ""))[1:]) for block in blocks("own-world.md", "bash")]
    assert [outcome.status for outcome in outcomes] == [0] * 4, outcomes
    shown, _, scored, _ = outcomes
    page = (ROOT / "docs/own-world.md").read_text()
    assert shown.out in page
    assert float(re.search(r"The model +\| ([\d.]+)", scored.out)[1]) >= 0.99
    assert Image.open("ice.gif").n_frames == 31

    broken = source.replace("jnp.where(ahead <= ICE, moved, grid)", "moved if ahead <= ICE else grid")
    (tmp_path / "broken_ice.py").write_text(broken)
    refusal = cli("show", "--family=broken_ice:ThinIce")
    assert refusal.status == 2
    assert refusal.err.replace("broken_ice", "thin_ice") in page


@pytest.mark.slow
def test_the_reference_pages_programs_run(capsys):
    pytest.importorskip("gymnasium")
    pytest.importorskip("gymnax")
    exec("\n".join(blocks("grid-worlds.md", "python")), {})
    assert capsys.readouterr().out == "(32, 7, 7) (100, 16, 7, 7)\n"
