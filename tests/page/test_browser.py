"""The page in Chromium, served by the command itself."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.game.players import CORRIDOR
from tests.support import RIVER_MAP, ROOT, TINY, config_for, untrained_run

pytestmark = pytest.mark.slow

PATIENCE = 240_000  # Milliseconds. A first request compiles, perhaps on a busy machine.
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
FIRST_MAZE = {"stage": "CLASSIC/EASY/rivers/4x4", "seed": 1}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        (pytest.fail if os.environ.get("MAZE_JAX_REQUIRE_BROWSER") else pytest.skip)("needs chromium on the PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    """Of a server that offers an untrained model, whose folder has markup for a name, and a player of its user's."""
    run = untrained_run(tmp_path_factory.mktemp("runs") / MARKUP, config_for("seq", TINY))
    flags = [f"--workdir={run}", "--player=builtin:explorer", "--player=tests.game.players:Noisy", "--port=0", "--json"]
    command = [sys.executable, "-m", "maze_jax.main", "serve", *flags]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


@pytest.fixture
def visit(browser, url):
    """Returns a function that opens an activity. No test may meet a script's error, or a request to elsewhere."""
    pages = []
    faults = []

    def open_page(activity, **device):
        page = browser.new_page(base_url=url, reduced_motion="reduce", **device)
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(f"/#{activity}")
        pages.append(page)
        return settled(page)

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def settled(page):
    """Waits until the page shows the server's reply to all that was done."""
    page.wait_for_selector("section:not([hidden])[aria-busy=false]")
    assert page.locator("#problem").is_hidden(), page.inner_text("#problem")
    return page


def reloaded(page):
    page.reload()
    return settled(page)


def press(page, *actions):
    for action in actions:
        page.keyboard.press(f"Arrow{action.title()}")
    settled(page)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settled(page)


def paste(page, text):
    click(page, "Draw or paste")
    page.fill("#model-text", text)
    settled(page)


def rows(page, table):
    return [row.split("\t") for row in page.locator(f"{table} tr").all_inner_texts()]


def icons(page, board, name):
    return page.locator(f'{board} use[href="#{name}"]').count()


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def test_a_person_wins_by_keyboard_across_a_reload_and_is_compared_with_the_explorer(visit):
    page = visit("play")
    rival = page.request.post("/api/page/watch", data=FIRST_MAZE).json()
    *actions, last = [step["action"] for step in rival["steps"]]
    assert icons(page, "#play", "treasure") == 1  # In the inventory alone.

    press(page, *actions[:7])
    before = page.inner_html("#play-game")
    assert reloaded(page).inner_html("#play-game") == before
    press(page, *actions[7:])
    assert page.locator("#play-log li").all_inner_texts()[::-1] == [step["text"] for step in rival["steps"][:-1]]
    assert "treasure ✓" in page.inner_text("#play-inventory") and page.locator("#play-end").is_hidden()

    press(page, last, "up")
    score = [str(len(rival["steps"])), f"{rival['result']['score']:.1f}"]
    assert rows(reloaded(page), "#play-scores") == [["You", "won", *score], ["The explorer", "won", *score]]
    assert page.locator("#play-path .walked").get_attribute("d")
    assert icons(page, "#play-path", "arrow") == len(re.findall("[<>^v]", rival["board"]["map"]))


def test_a_person_plays_with_gear_by_touch_on_a_phone(visit):
    page = visit("play", **PHONE)
    page.select_option("#play-stage", "EXTENDED/flashlight/STAGE-01-4x4")
    settled(page).tap("#play-verbs >> text=Flashlight")
    assert page.locator("#play-verbs >> text=Grenade").is_hidden()
    keys = page.locator("#play-pad button").all()
    boxes = [key.bounding_box() for key in keys]
    assert len({(box["x"], box["y"]) for box in boxes}) == 4 and min(box["width"] for box in boxes) >= 44

    keys[0].tap()
    assert settled(page).inner_text("#play-sentence").startswith("You shine the flashlight up")
    assert "flashlight: 5" in page.inner_text("#play-inventory")
    keys[1].tap()
    assert re.match("You (went|tried to go) left", settled(page).inner_text("#play-sentence"))
    assert fits_the_screen(page)

    page.tap("#play-give-up")
    assert rows(settled(page), "#play-scores")[0] == ["You", "lost", "2", "0.0"]
    assert fits_the_screen(page)
    page.tap("#play-watch")
    expect(page.locator("#watch-game")).to_be_visible()
    assert page.input_value("#watch-stage") == "EXTENDED/flashlight/STAGE-01-4x4" and fits_the_screen(page)


def test_the_explorers_map_grows_as_it_is_watched(visit):
    page = visit("watch")
    unvisited = page.locator("#watch-belief .fogged")
    assert unvisited.count() == 24
    click(page, "Step")
    assert page.inner_text("#watch-count").startswith("Step 1 of")

    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    click(page, "Play")
    page.clock.run_for(6000)
    click(page, "Pause")
    page.clock.run_for(6000)
    assert page.inner_text("#watch-count").startswith("Step 11 of")
    page.clock.resume()
    assert reloaded(page).inner_text("#watch-count").startswith("Step 11 of")

    page.press("#watch-time", "End")
    assert "Won in" in page.inner_text("#watch-sentence")
    assert unvisited.count() < 10 and page.locator("#watch-belief .wall:not(.border)").count() > 5

    page.select_option("#watch-player", "tests.game.players:Noisy")
    settled(page).press("#watch-time", "End")
    assert "Lost: cut off" in page.inner_text("#watch-sentence") and page.locator("#watch-mind").is_hidden()


def test_a_models_mistakes_are_marked_in_a_pasted_maze(visit):
    page = visit("model")
    assert page.locator("#model-choice option").first.inner_text().endswith(MARKUP)
    paste(page, RIVER_MAP)
    click(page, "Walk in it")
    press(page, "right", "right", "up", "left")
    log = rows(reloaded(page), "#model-log")[::-1]
    assert [row[2] for row in log] == ["(1, 2)", "(1, 3)", "(0, 3)", "(0, 2)"]
    assert [row[4] for row in log] == ["✓ right" if row[2] == row[3] else "✗ wrong" for row in log]
    mistakes = sum(row[2] != row[3] for row in log)
    assert icons(page, "#model-truth", "cross") == mistakes > 1
    assert page.locator("#model-memory svg").count() == 9


def test_the_builtin_model_follows_a_win_through_the_first_maze(visit):
    page = visit("model")
    page.select_option("#model-choice", "builtin:cellular")
    to_the_treasure = "down down right up down down left"
    to_the_exit = "right up up left down left down right left up right right down right"
    press(page, *to_the_treasure.split(), *to_the_exit.split(), "left")
    assert page.inner_text("#model-tally") == "0 mistakes in 21 steps"
    assert page.inner_text("#model-verdict").startswith("You leave the labyrinth")
    click(page, "Step back")
    assert page.inner_text("#model-guess-caption") == "It says (3, 4)."


def test_a_maze_is_drawn_by_touch_and_by_keyboard(visit):
    page = visit("model", **PHONE)
    paste(page, "+---+---+---+---+\n| S             |\n+   +   +   +   +\n|               |\n+---+---+---+---+")

    def tap(row, column, down=0.5, right=0.5):
        page.locator("#model-truth").scroll_into_view_if_needed()
        box = page.locator("#model-truth .floor").nth(4 * row + column).bounding_box()
        page.touchscreen.tap(box["x"] + right * box["width"], box["y"] + down * box["height"])
        settled(page)

    tap(0, 1, down=0.95)
    tap(0, 0, down=0.05)
    tap(1, 3, right=0.95)  # The exit moves here.
    click(page, "River")
    for column in (1, 2, 3):
        tap(0, column)
    click(page, "Pit")
    tap(1, 0)
    assert page.locator("#model-hidden").is_visible() and icons(page, "#model-truth", "pit") == 2
    page.focus("#model-truth")
    for key in ("ArrowRight", "ArrowRight", "Enter", "Shift+ArrowLeft", "Shift+ArrowUp"):
        page.keyboard.press(key)
    click(page, "Undo")
    drawn = "+---+---+---+---+\n| S   >   >   m |\n+   +---+   +   +\n| 1     | 2      \n+---+---+---+---+"
    assert reloaded(page).input_value("#model-text") == drawn
    assert page.locator("#model-fault").is_hidden() and fits_the_screen(page)

    page.fill("#model-columns", "3")
    page.press("#model-columns", "Enter")
    assert settled(page).input_value("#model-text").split("\n")[1::2] == ["| S   >   m |", "| 1     | 2  "]


def test_a_bad_map_is_pointed_at_and_stays_text(visit):
    page = visit("model", **PHONE)
    text = CORRIDOR.replace("K", MARKUP)
    paste(page, text)
    assert "line 2" in page.inner_text("#model-fault-text")
    assert page.inner_text("#model-fault mark").startswith(f">  2  | S   {MARKUP}")
    assert page.locator("main img").count() == 0 and fits_the_screen(page)
    assert reloaded(page).input_value("#model-text") == text
    assert page.locator("#model-done").is_disabled()

    paste(page, CORRIDOR.replace("T", "K"))
    assert page.inner_text("#model-fault-text").endswith("at (0, 1), (0, 2).")
    assert icons(page, "#model-truth", "cross") == 2


def test_a_step_is_not_lost_while_the_server_is_away(visit):
    page = visit("play")
    page.route("**/api/page/play", lambda route: route.abort(), times=1)
    page.keyboard.press("ArrowUp")
    expect(page.locator("#problem")).to_contain_text("does not answer")
    page.click("#retry")
    assert settled(page).locator("#play-log li").count() == 1
