// A walk in a drawn maze, with a world model's answers and memory beside the truth.

import { mazeBoard, walkBoard } from "./board.js";
import {
  buttonGroup, byId, call, cellName, counted, directionOfKey, fillPad, html, keptState, randomSeed, refresher, svg,
  tableRow,
} from "./common.js";
import { mapEditor } from "./editor.js";

const FIRST_MAP = [
  "+---+---+---+---+---+",
  "| S   v |   |     K |",
  "+   +   +   +   +   +",
  "|   | >   v     | 1 |",
  "+   +---+   +---+---+",
  "|     2 | m         |",
  "+---+   +   +---+   +",
  "| T     |     E |    ",
  "+---+---+---+---+---+",
].join("\n");
// Each has one cycle of pits, since a map cannot say how several pair up.
const RANDOM_STAGES = [
  "CLASSIC/EASY/rivers+pits/4x5", "CLASSIC/EASY/rivers+pits/5x5", "CLASSIC/MEDIUM/rivers+pits/5x5",
  "CLASSIC/MEDIUM/rivers+pits/5x7", "CLASSIC/HARD/rivers+pits/6x7",
];

export function modelActivity(choices) {
  const defaults = { model: null, text: FIRST_MAP, map: FIRST_MAP, actions: [], mode: "walk", tool: "wall" };
  const [state, save] = keptState("model", defaults);
  const names = choices.models.map((model) => model.name);
  // The server may have been started again with other models.
  if (!names.includes(state.model)) state.model = names[0];
  let wantsRandomMaze = false;
  let hasWon = false;

  const refresh = refresher(byId("model"), async (isOutdated) => {
    if (wantsRandomMaze) {
      wantsRandomMaze = false;
      const seed = randomSeed();
      const { map } = await call("maze", { stage: RANDOM_STAGES[seed % RANDOM_STAGES.length], seed });
      editor.replace(map);
      Object.assign(state, { text: map, actions: [] });
    }
    const { map, fault, under_start: underStart } = await call("check", { map: state.text });
    if (isOutdated()) return;
    const isNewView = state.map !== map || byId("model").dataset.mode !== state.mode;
    const maze = { map: map ?? state.map, underStart };
    Object.assign(state, maze);
    if (fault) state.mode = "draw";
    save();
    showMode();
    editor.showFault(fault);
    if (state.mode === "draw") {
      editor.draw();
      return;
    }

    const model = names.indexOf(state.model);
    if (isNewView || !state.actions.length) showWaiting(maze);
    const walk = await call("predict", { model, map, actions: state.actions }).catch((error) => {
      showWaiting(maze);
      throw error;
    });
    if (isOutdated()) return;
    state.actions = walk.steps.map((step) => step.action); // A walk ends at a win.
    hasWon = walk.steps.at(-1)?.event === "win";
    showWalk(maze, walk, choices.models[model], choices.max_actions);
  });

  function change(changes) {
    // A walk belongs to its maze.
    Object.assign(state, "text" in changes ? { actions: [] } : {}, changes);
    hasWon = false;
    save();
    refresh();
  }

  function showMode() {
    showPressed(state.mode);
    byId("model").dataset.mode = state.mode;
    byId("model-truth").tabIndex = state.mode === "draw" ? 0 : -1;
  }

  function walk(direction) {
    if (!hasWon && state.actions.length < choices.max_actions) change({ actions: [...state.actions, direction] });
  }

  const stepBack = () => change({ actions: state.actions.slice(0, -1) });
  const editor = mapEditor(state, choices.max_side, change);
  const showPressed = buttonGroup(byId("model-modes"), "mode", (mode) => change({ mode }));
  showMode();
  fillPad(byId("model-pad"), walk);
  byId("model-choice").append(...names.map((name) => html("option", { value: name }, name)));
  byId("model-choice").value = state.model;
  byId("model-choice").onchange = (event) => change({ model: event.target.value });
  byId("model-undo").onclick = stepBack;
  byId("model-restart").onclick = () => change({ actions: [] });
  byId("model-done").onclick = () => change({ mode: "walk" });
  byId("model-random").onclick = () => {
    wantsRandomMaze = true;
    refresh();
  };

  return {
    enter: refresh,
    press(event) {
      if (state.mode !== "walk") return false;
      if (directionOfKey(event)) walk(directionOfKey(event));
      else if (event.key === "Backspace") stepBack();
      else return false;
      return true;
    },
  };
}

/** Shows the maze alone, so that no answer about another walk stays on the page. */
function showWaiting(maze) {
  byId("model-truth").replaceChildren(mazeBoard(maze, [], "The true maze").node);
  byId("model-belief").replaceChildren(mazeBoard(maze, [], "The maze, without an answer of the model's").node);
  for (const part of ["truth-caption", "guess-caption", "verdict", "memory", "memory-caption", "tally", "log"]) {
    byId(`model-${part}`).replaceChildren();
  }
}

function showWalk(maze, { steps, belief, memory }, model, maxActions) {
  const last = steps.at(-1);
  const placeOf = ({ event, route }) => (event === "win" ? `the exit of ${cellName(route[0])}` : cellName(route.at(-1)));
  const truthOf = (step) => (model.writes_sentences ? step.text : placeOf(step));
  const verdictOf = (step) => (step.is_right ? "✓ right" : "✗ wrong");
  const wrong = steps.filter((step) => !step.is_right);

  const truth = walkBoard(maze, steps, "The true maze, with your path");
  for (const step of wrong) truth.cross(step.route.at(-1));
  byId("model-truth").replaceChildren(truth.node);
  byId("model-truth-caption").textContent = `You are at ${last ? placeOf(last) : "the start"}.`;

  const guess = mazeBoard(maze, [], "The maze, with where the model takes you to be");
  if (belief) guess.chances(belief);
  if (last?.answer_cell) guess.mark(last.answer_cell, "guess");
  if (last?.answer_cell && !last.is_right) guess.cross(last.answer_cell);
  byId("model-belief").replaceChildren(guess.node);
  const source = model.reads_map ? "It reads the map and your actions." : "It is not shown the map.";
  byId("model-guess-caption").textContent = last?.answer_cell ? `It says ${last.answer}.` : source;

  const verdict = byId("model-verdict");
  const question = model.writes_sentences ? "what the game will say" : "which cell you are in";
  verdict.replaceChildren(last ? last.text : `Take a step, and the model predicts ${question}.`);
  if (last?.is_right) verdict.append(html("b", { class: "right" }, "✓ The model was right."));
  else if (last) verdict.append(html("b", { class: "wrong" }, `✗ The model was wrong. It said: ${last.answer}`));
  if (steps.length === maxActions) verdict.append(`A walk has at most ${maxActions} steps.`);

  byId("model-tally").textContent = `${counted(wrong.length, "mistake")} in ${counted(steps.length, "step")}`;
  const rows = steps.map((step, index) =>
    tableRow([index + 1, step.action, truthOf(step), step.answer, verdictOf(step)], { class: step.is_right ? "" : "wrong" }),
  );
  byId("model-log").replaceChildren(...rows.reverse());
  showMemory(memory);
}

function showMemory(memory) {
  const channels = memory?.channels ?? [];
  byId("model-memory").replaceChildren(...channels.map(channelFigure));
  byId("model-memory-caption").textContent = memory
    ? `Channels 0 to ${channels.length - 1} of ${memory.count}, after the last step. A stronger shade is a larger value within its channel.`
    : "This model keeps no memory that can be shown.";
}

function channelFigure(values, number) {
  const least = Math.min(...values.flat());
  const range = Math.max(...values.flat()) - least || 1;
  const squares = values.flatMap((row, y) =>
    row.map((value, x) => svg("rect", { x, y, width: 1, height: 1, opacity: (value - least) / range })),
  );
  const viewBox = `0 0 ${values[0].length} ${values.length}`;
  const picture = svg("svg", { viewBox, role: "img", "aria-label": `Channel ${number}` }, ...squares);
  return html("figure", {}, picture, html("figcaption", {}, number));
}
