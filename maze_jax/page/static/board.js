// Boards as SVG. Everything on one has a shape of its own, so none is told by colour alone.

import { svg } from "./common.js";
import { DIRECTIONS, FLOWS, MOVES, MazeMap, cellsOf, directionOfAction, isPit } from "./maps.js";

const CELL = 40;
const MARGIN = 22;
const TURNS = { right: 0, down: 90, left: 180, up: 270 };
const ICONS = { K: "key", T: "treasure", E: "exit_key", B: "boat", G: "grenades", S: "start", m: "mouth", "~": "waves", O: "pit" };
const WATER = "^v<>m~";
const LAYERS = ["ground", "chances", "trail", "symbols", "walls", "marks"];
const LABELLED_CHANCE = 0.1;

const centre = ([row, column]) => [(column + 0.5) * CELL, (row + 0.5) * CELL];

export class Board {
  constructor(rows, columns, description, { numbered = true } = {}) {
    this.rows = rows;
    this.columns = columns;
    this.layers = Object.fromEntries(LAYERS.map((name) => [name, svg("g", { class: name })]));
    const viewBox = [-MARGIN, -MARGIN, columns * CELL + 2 * MARGIN, rows * CELL + 2 * MARGIN].join(" ");
    const attributes = { class: "board", viewBox, role: "img", "aria-label": description };
    this.node = svg("svg", attributes, ...Object.values(this.layers));
    for (const cell of cellsOf(rows, columns)) this.square(cell, "ground", { class: "floor" });
    if (!numbered) return;
    for (let row = 0; row < rows; row++) this.text([row, -0.74], row, "axis", "ground");
    for (let column = 0; column < columns; column++) this.text([-0.74, column], column, "axis", "ground");
  }

  square([row, column], layer, attributes) {
    this.layers[layer].append(svg("rect", { x: column * CELL, y: row * CELL, width: CELL, height: CELL, ...attributes }));
  }

  text(cell, text, kind, layer) {
    const [x, y] = centre(cell);
    this.layers[layer].append(svg("text", { x, y, class: kind }, text));
  }

  icon(cell, name, { layer = "symbols", direction = "right", scale = 1, faded = false } = {}) {
    const transform = `translate(${centre(cell)}) rotate(${TURNS[direction]}) scale(${scale}) translate(${-CELL / 2} ${-CELL / 2})`;
    this.layers[layer].append(svg("use", { href: `#${name}`, transform, class: faded ? "faded" : "" }));
  }

  fog(cell) {
    this.square(cell, "ground", { class: "fogged", fill: "url(#fog)" });
  }

  /** Draws a symbol of a map, or `~` for a river and `O` for a pit of which no more is known. */
  symbol(cell, symbol, { faded = false, prefix = "" } = {}) {
    if (WATER.includes(symbol)) this.square(cell, "ground", { class: "river" });
    if (FLOWS[symbol]) this.icon(cell, "arrow", { direction: FLOWS[symbol] });
    if (ICONS[symbol]) this.icon(cell, ICONS[symbol], { faded });
    if (isPit(symbol)) {
      this.icon(cell, "pit");
      this.text(cell, prefix + symbol, "pit-number", "symbols");
    }
  }

  /** Draws a side of a cell as a `wall`, the `border`, a wall in `doubt`, or the `exit`. */
  side(cell, direction, kind) {
    const [down, right] = MOVES[direction];
    if (kind === "exit") {
      this.icon([cell[0] + 0.72 * down, cell[1] + 0.72 * right], "exit", { direction, scale: 0.8, layer: "walls" });
      return;
    }
    const from = centre([cell[0] + (down - right) / 2, cell[1] + (right - down) / 2]);
    const to = centre([cell[0] + (down + right) / 2, cell[1] + (right + down) / 2]);
    this.layers.walls.append(svg("path", { d: `M${from}L${to}`, class: `wall ${kind}` }));
  }

  /** Draws the routes of some steps. A fall through a pit is a dotted arc. */
  trail(steps) {
    let walked = "";
    let fallen = "";
    for (const { route, event } of steps) {
      const points = route.map((cell) => centre(this.near(cell)));
      if (event === "pit") {
        const [[x, y], [toX, toY]] = [points.at(-2), points.pop()];
        fallen += `M${x},${y}Q${(x + toX) / 2 + (toY - y) / 5},${(y + toY) / 2 - (toX - x) / 5} ${toX},${toY}`;
      }
      if (points.length > 1) walked += `M${points.join("L")}`;
    }
    this.layers.trail.append(svg("path", { d: walked, class: "walked" }), svg("path", { d: fallen, class: "fallen" }));
  }

  /** Draws a probability for each cell, as a disc of that area. */
  chances(probabilities) {
    for (const cell of cellsOf(this.rows, this.columns)) {
      const chance = Math.min(probabilities[cell[0]][cell[1]], 1);
      if (chance < 0.02) continue;
      const [cx, cy] = centre(cell);
      this.layers.chances.append(svg("circle", { cx, cy, r: 17 * Math.sqrt(chance), class: "chance" }));
      const label = `${Math.round(100 * chance)}%`;
      if (chance >= LABELLED_CHANCE) this.text([cell[0] + 0.3, cell[1]], label, "percent", "marks");
    }
  }

  mark(cell, name, scale = 1) {
    this.icon(this.near(cell), name, { layer: "marks", scale });
  }

  /** Marks a mistake, in a corner so that the cell can still be seen. */
  cross(cell) {
    const [row, column] = this.near(cell);
    this.icon([row - 0.26, column + 0.26], "cross", { layer: "marks", scale: 0.62 });
  }

  /** Returns the cell or, for one beyond the border, a place in the margin. */
  near([row, column]) {
    const within = (value, count) => Math.min(Math.max(value, -0.75), count - 0.25);
    return [within(row, this.rows), within(column, this.columns)];
  }

  /** Returns the cell nearest to a pointer's event, and that cell's nearest side. */
  locate(event) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.node.getScreenCTM().inverse());
    const row = Math.min(Math.max(Math.floor(point.y / CELL), 0), this.rows - 1);
    const column = Math.min(Math.max(Math.floor(point.x / CELL), 0), this.columns - 1);
    const [x, y] = centre([row, column]);
    const towards = (side) => MOVES[side][0] * (point.y - y) + MOVES[side][1] * (point.x - x);
    return { cell: [row, column], side: DIRECTIONS.reduce((best, side) => (towards(side) > towards(best) ? side : best)) };
  }
}

/** Returns a board with a maze as it is after some steps: what was picked up is faded, and blown walls are gone. */
export function mazeBoard({ map: text, pits = [], underStart = "" }, steps, description) {
  const map = new MazeMap(text);
  for (const { event, route, action } of steps) {
    if (event === "bomb_wall") map.setShut(route[0], directionOfAction(action), false);
  }
  const held = steps.at(-1)?.inventory ?? {};
  const hasCycles = pits.some(([, , cycle]) => cycle > 0);
  const prefixes = new Map(pits.map(([row, column, cycle]) => [`${[row, column]}`, hasCycles ? "ABCD"[cycle] : ""]));

  const board = new Board(map.rows, map.columns, description);
  for (const cell of map.cells) {
    const symbol = map.at(cell);
    if (symbol === "S" && underStart) board.symbol(cell, underStart);
    board.symbol(cell, symbol, { faded: held[ICONS[symbol]] === true, prefix: prefixes.get(`${cell}`) });
    for (const side of DIRECTIONS) {
      if (map.isBorder(cell, side)) board.side(cell, side, map.isShut(cell, side) ? "border" : "exit");
      else if (map.isShut(cell, side)) board.side(cell, side, "wall");
    }
  }
  return board;
}

/** As `mazeBoard`, with the path and the player. */
export function walkBoard(maze, steps, description) {
  const board = mazeBoard(maze, steps, description);
  const cell = steps.at(-1)?.route.at(-1) ?? new MazeMap(maze.map).find("S");
  board.trail(steps);
  if (cell) board.mark(cell, "player");
  return board;
}
