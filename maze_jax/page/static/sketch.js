// The notes that a careful person would keep on paper. They are drawn from the sentences alone.

import { Board } from "./board.js";
import { sameCell } from "./common.js";
import { MOVES, beyond, cellsOf, directionOfAction } from "./maps.js";

const MIN_SIDE = 5; // Of a sketch whose place on the board is unknown.
// An event that starts with `sees_` tells the same as the rest of its name, but the player stays.
const SYMBOLS = {
  empty: " ", key: "K", chest: "T", chest_locked: "T", chest_opened: "T", exit_key: "E",
  river_source: "~", river: "~", mouth: "m", pit: "O", boat: "B", grenades: "G",
};
const SIDES = {
  wall: "wall", monolith: "border", bomb_monolith: "border", bomb_wall: "open",
  exit: "exit", needs_treasure: "exit", needs_exit_key: "exit",
};

function newSketch(cell, symbol, since) {
  return { player: cell, since, cells: new Map([[`${cell}`, { cell, symbol }]]), sides: new Map() };
}

/** Returns the sketches of a game. A new one begins whenever a river or a pit takes the player somewhere unknown. */
export function sketchesOf(opening, steps) {
  const { row, col } = opening.task_meta.start;
  const sketches = [newSketch([row, col], "S", 0)];
  steps.forEach(({ action, event, drift }, index) => {
    const sketch = sketches.at(-1);
    const direction = directionOfAction(action);
    const told = event.replace(/^sees_/, "");
    const next = beyond(sketch.player, direction);
    if (told in SIDES) {
      // The key is the side's midpoint, which is the same from both of its cells.
      const midpoint = sketch.player.map((value, axis) => value + MOVES[direction][axis] / 2);
      sketch.sides.set(`${midpoint}`, { cell: sketch.player, direction, kind: SIDES[told] });
    }
    if (told in SYMBOLS) {
      if (!sketch.cells.has(`${next}`)) sketch.cells.set(`${next}`, { cell: next, symbol: SYMBOLS[told] });
      if (told === event) sketch.player = next;
    }
    if (event === "pit") sketches.push(newSketch([0, 0], "O", index + 1));
    if (drift !== "none") sketches.push(newSketch([0, 0], drift.endsWith("mouth") ? "m" : "~", index + 1));
  });
  return sketches;
}

/** The first sketch lies on the whole board. A later one lies in the middle of a sheet that grows with it. */
export function sketchBoard(sketch, opening, description) {
  const known = [...sketch.cells.values()];
  const isPlaced = sketch.since === 0;
  const [[rows, down], [columns, right]] = ["n", "m"].map((side, axis) => {
    if (isPlaced) return [opening.task_meta.board[side], 0];
    const values = known.map(({ cell }) => cell[axis]);
    const first = Math.min(...values, 1 - (MIN_SIDE - 1) / 2) - 1;
    const last = Math.max(...values, (MIN_SIDE - 1) / 2 - 1) + 1;
    return [last - first + 1, -first];
  });
  const placed = ([row, column]) => [row + down, column + right];

  const board = new Board(rows, columns, description, { numbered: isPlaced });
  for (const cell of cellsOf(rows, columns)) {
    const found = known.find((each) => sameCell(placed(each.cell), cell));
    if (found) board.symbol(cell, found.symbol);
    else board.fog(cell);
  }
  for (const { cell, direction, kind } of sketch.sides.values()) {
    if (kind !== "open") board.side(placed(cell), direction, kind);
  }
  return { board, player: placed(sketch.player) };
}
