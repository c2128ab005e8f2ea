// A player's game, step by step, with the explorer's believed map beside the true one.

import { Board, walkBoard } from "./board.js";
import { byId, call, counted, html, keptState, mazeChooser, refresher, showInventory } from "./common.js";
import { DIRECTIONS, MazeMap, beyond } from "./maps.js";

const STEP_MILLISECONDS = 600;
// Probabilities that a side is shut.
const SURE_WALL = 0.95;
const LIKELY_WALL = 0.75;
const SURE_GAP = 0.25;

export function watchActivity(choices) {
  const [state, save] = keptState("watch", { player: null, stage: "CLASSIC/MEDIUM/rivers+pits/5x5", seed: 0, at: 0 });
  let game = null;
  let timer = null;
  let startsItself = state.at === 0 && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  // The server may have been started again with other players.
  if (!choices.players.includes(state.player)) Object.assign(state, { player: choices.players[0], at: 0 });

  const refresh = refresher(byId("watch"), async (isOutdated) => {
    const played = await call("watch", { ...state, player: choices.players.indexOf(state.player) });
    if (isOutdated()) return;
    game = played;
    byId("watch-game").hidden = false;
    seek(state.at);
    if (startsItself && !byId("watch").hidden) play();
    startsItself = false;
  });

  function choose(changes) {
    pause();
    game = null;
    startsItself = true;
    Object.assign(state, changes, { at: 0 });
    save();
    showChoice();
    byId("watch-game").hidden = true;
    refresh();
  }

  function showChoice() {
    showMaze(state);
    byId("watch-player").value = state.player;
  }

  function seek(at) {
    state.at = Math.min(Math.max(at, 0), game.steps.length);
    save();
    if (state.at === game.steps.length) pause();
    showStep(game, state.at);
  }

  function play() {
    if (state.at === game.steps.length) seek(0);
    timer ??= setInterval(() => seek(state.at + 1), STEP_MILLISECONDS);
    byId("watch-toggle").textContent = "Pause";
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    byId("watch-toggle").textContent = "Play";
  }

  function goTo(at) {
    pause();
    seek(at);
  }

  const toggle = () => (timer ? pause() : play());
  const showMaze = mazeChooser("watch", choices.stages, choose);
  byId("watch-player").append(...choices.players.map((name) => html("option", { value: name }, name)));
  byId("watch-player").onchange = (event) => choose({ player: event.target.value });
  byId("watch-toggle").onclick = toggle;
  byId("watch-back").onclick = () => goTo(state.at - 1);
  byId("watch-step").onclick = () => goTo(state.at + 1);
  byId("watch-time").oninput = (event) => goTo(Number(event.target.value));
  showChoice();

  return {
    choose,
    enter: refresh,
    leave: pause,
    press(event) {
      if (!game) return false;
      if (event.key === "ArrowLeft") goTo(state.at - 1);
      else if (event.key === "ArrowRight") goTo(state.at + 1);
      else if (event.key === " " && !event.target.matches("button")) toggle();
      else return false;
      return true;
    },
  };
}

function showStep(game, at) {
  const steps = game.steps.slice(0, at);
  byId("watch-truth").replaceChildren(walkBoard(game.board, steps, "The true maze, with the player's path").node);
  byId("watch-time").max = game.steps.length;
  byId("watch-time").value = at;
  byId("watch-count").textContent = `Step ${at} of ${game.steps.length}`;
  showInventory(byId("watch-inventory"), (steps.at(-1) ?? game.opening).inventory);

  const { won, cause, score } = game.result;
  const ending = won ? `Won in ${counted(at, "step")}, for a score of ${score.toFixed(1)}.` : `Lost: ${cause}.`;
  const heard = steps.at(-1)?.text ?? "The game begins.";
  byId("watch-sentence").replaceChildren(heard, html("b", {}, at === game.steps.length ? ` ${ending}` : ""));

  byId("watch-mind").hidden = !game.beliefs.length;
  if (!game.beliefs.length) return;
  // The explorer does not hear the last reply of a game.
  const belief = game.beliefs[Math.min(at, game.beliefs.length - 1)];
  const surest = Math.max(...belief.position.flat());
  byId("watch-caption").textContent = `${Math.round(100 * surest)}% sure of its cell.`;
  byId("watch-belief").replaceChildren(believedBoard(belief, new MazeMap(game.board.map)).node);
}

function believedBoard({ shut, symbols, visited, position }, map) {
  const board = new Board(map.rows, map.columns, "The map that the explorer believes in");
  const shutAt = ([row, column], side) => shut[row][column][DIRECTIONS.indexOf(side)];
  const isVisited = ([row, column]) => visited[row][column];
  for (const cell of map.cells) {
    if (!isVisited(cell)) board.fog(cell);
    board.symbol(cell, symbols[cell[0]][cell[1]]);
    for (const side of DIRECTIONS) {
      const chance = shutAt(cell, side);
      if (map.isBorder(cell, side)) board.side(cell, side, chance < SURE_GAP ? "exit" : "border");
      else if (chance >= SURE_WALL) board.side(cell, side, "wall");
      // Far from where it has been, its expectations are only those of any maze.
      else if (chance >= LIKELY_WALL && [cell, beyond(cell, side)].some(isVisited)) board.side(cell, side, "doubt");
    }
  }
  board.chances(position);
  return board;
}
