// Starts the three activities, and shows the one that the address names.

import { byId, call, html, icon, showProblem } from "./common.js";
import { modelActivity } from "./model.js";
import { playActivity } from "./play.js";
import { watchActivity } from "./watch.js";

const LEGEND = {
  player: "player", start: "start", key: "key", treasure: "chest", exit_key: "exit key", exit: "exit",
  arrow: "river", mouth: "river mouth", pit: "pit",
};
const FURTHER_LEGEND = {
  play: { waves: "river, flow unknown", boat: "boat", grenades: "grenades", unknown: "not yet seen" },
  watch: {
    waves: "river, flow unknown", boat: "boat", grenades: "grenades",
    unknown: "not yet visited", doubt: "likely wall", chance: "where it may be",
  },
  model: { chance: "the model's belief", guess: "its answer", cross: "mistake" },
};

function start(choices) {
  const watch = watchActivity(choices);
  const play = playActivity(choices, (maze) => {
    watch.choose(maze);
    location.hash = "watch";
  });
  const activities = { play, watch, model: modelActivity(choices) };
  let current = null;

  function show() {
    const named = location.hash.slice(1);
    const shown = Object.hasOwn(activities, named) ? named : "play";
    current?.leave?.();
    current = activities[shown];
    for (const name of Object.keys(activities)) byId(name).hidden = name !== shown;
    for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${shown}`);
    const entries = Object.entries({ ...LEGEND, ...FURTHER_LEGEND[shown] });
    byId("legend").replaceChildren(...entries.map(([name, label]) => html("li", {}, icon(name), label)));
    scrollTo(0, 0);
    current.enter();
  }

  // A list that keeps the focus would take the arrow keys, and change the maze under a person who means to move.
  let usedPointer = false;
  addEventListener("pointerdown", () => (usedPointer = true));
  addEventListener("change", ({ target }) => {
    if (target.matches("select") ? usedPointer : target.id.endsWith("-seed")) target.blur();
  });
  addEventListener("keydown", (event) => {
    usedPointer = false;
    const isForBrowser = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea");
    if (!isForBrowser && current.press(event)) event.preventDefault();
  });
  addEventListener("hashchange", show);
  show();
}

byId("loading").remove();
call("choices").then(start).catch((error) => showProblem(error, () => location.reload()));
