// A person plays a hidden maze.

import { walkBoard } from "./board.js";
import {
  buttonGroup, byId, call, cellName, counted, directionOfKey, fillPad, html, keptState, mazeChooser, randomSeed,
  refresher, showInventory, tableRow,
} from "./common.js";
import { sketchBoard, sketchesOf } from "./sketch.js";

const EXPLORER = "builtin:explorer";
const VERB_KEYS = { f: "look_", g: "bomb_" };
const SHOWN_SKETCHES = 8;

export function playActivity(choices, watchMaze) {
  const [state, save] = keptState("play", { stage: "CLASSIC/EASY/rivers/4x4", seed: 1, actions: [], gave_up: false });
  let listed = []; // The actions that can be taken now.
  let verb = "";

  const refresh = refresher(byId("play"), async (isOutdated) => {
    const game = await call("play", state);
    if (isOutdated()) return;
    listed = game.result ? [] : game.opening.actions;
    const hasJustEnded = game.result && !byId("play-game").hidden;
    byId("play-game").hidden = Boolean(game.result);
    byId("play-end").hidden = !game.result;
    if (!game.result) {
      showGame(game);
      chooseVerb(verb);
      return;
    }
    showEnd(game);
    if (hasJustEnded) byId("play-outcome").focus();
    const rival = await call("watch", { ...state, player: choices.players.indexOf(EXPLORER) });
    if (!isOutdated()) showRival(game, rival);
  });

  function change(changes) {
    Object.assign(state, changes);
    save();
    refresh();
  }

  function begin(maze) {
    listed = [];
    showMaze(maze);
    change({ ...maze, actions: [], gave_up: false });
  }

  function act(direction) {
    const action = verb + direction;
    verb = "";
    if (listed.includes(action)) change({ actions: [...state.actions, action] });
  }

  function chooseVerb(chosen) {
    const offers = (each) => listed.includes(`${each}up`);
    verb = offers(chosen) ? chosen : "";
    showVerb(verb);
    for (const button of byId("play-verbs").children) button.hidden = !offers(button.dataset.verb);
    byId("play-verbs").hidden = !Object.values(VERB_KEYS).some(offers);
  }

  const showMaze = mazeChooser("play", choices.stages, begin);
  const showVerb = buttonGroup(byId("play-verbs"), "verb", chooseVerb);
  showMaze(state);
  fillPad(byId("play-pad"), act);
  byId("play-give-up").onclick = () => change({ gave_up: true });
  byId("play-next").onclick = () => begin({ stage: state.stage, seed: randomSeed() });
  byId("play-watch").onclick = () => watchMaze({ stage: state.stage, seed: state.seed, player: EXPLORER });
  byId("rules").append(...choices.rules.split("\n\n").map((paragraph) => html("p", {}, paragraph)));

  return {
    enter: refresh,
    press(event) {
      const direction = directionOfKey(event);
      const chosen = VERB_KEYS[event.key.toLowerCase()];
      if (!listed.length) return false;
      if (direction) act(direction);
      if (chosen) chooseVerb(verb === chosen ? "" : chosen);
      return Boolean(direction || chosen);
    },
  };
}

function showGame({ opening, steps }) {
  const sketches = sketchesOf(opening, steps);
  const sketch = sketches.pop();
  const { board, player } = sketchBoard(sketch, opening, "A sketch of what you have heard");
  board.mark(player, "player");
  byId("play-board").replaceChildren(board.node);
  byId("play-caption").textContent = sketch.since
    ? `Step ${steps.length}. You lost your place at step ${sketch.since}, so this is a new sheet.`
    : `Step ${steps.length}. You are at ${cellName(player)}.`;
  byId("play-sentence").textContent = steps.at(-1)?.text ?? openingText(opening);
  byId("play-log").replaceChildren(...steps.map((step) => html("li", {}, step.text)).reverse());
  byId("play-heard").hidden = !steps.length;
  showInventory(byId("play-inventory"), (steps.at(-1) ?? opening).inventory);

  // The first sketch always stays, since only it has a known place on the board.
  const earlier = [...sketches.slice(0, 1), ...sketches.slice(1).slice(1 - SHOWN_SKETCHES)].map((each) => {
    const caption = each.since ? `From step ${each.since}` : "From the start";
    return html("figure", {}, sketchBoard(each, opening, caption).board.node, html("figcaption", {}, caption));
  });
  byId("play-sketches").replaceChildren(...earlier);
  byId("play-earlier").hidden = !earlier.length;
}

function openingText({ info }) {
  const pits = info.pits_cycles ? `${counted(info.pits_cycles, "cycle")} of ${info.pits_cycle_len} pits` : "no pits";
  return `This maze has ${info.rivers ? counted(info.rivers, "river") : "no rivers"} and ${pits}. Choose a direction.`;
}

function scoreRow(name, { result, steps }) {
  return tableRow([name, result.won ? "won" : "lost", steps.length, result.score.toFixed(1)]);
}

function showEnd(game) {
  const { result, steps } = game;
  byId("play-outcome").textContent = result.won ? `You won in ${counted(steps.length, "step")}` : `Game over: ${result.cause}`;
  byId("play-budget").textContent =
    `The budget was ${result.budget} steps. A win within 70% of it scores 100, and a slower one scores less.`;
  byId("play-path").replaceChildren(walkBoard(game.board, steps, "The true map, with your path").node);
  byId("play-rival").replaceChildren();
  byId("play-scores").replaceChildren(scoreRow("You", game), tableRow(["The explorer", "playing…", "", ""]));
}

function showRival(game, rival) {
  byId("play-rival").replaceChildren(walkBoard(rival.board, rival.steps, "The true map, with the explorer's path").node);
  byId("play-scores").replaceChildren(scoreRow("You", game), scoreRow("The explorer", rival));
}
