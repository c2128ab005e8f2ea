// A map's text as a grid of characters, and the edits that the drawing tools make to it.

export const MOVES = { up: [-1, 0], down: [1, 0], left: [0, -1], right: [0, 1] };
export const DIRECTIONS = Object.keys(MOVES);
export const FLOWS = { "^": "up", v: "down", "<": "left", ">": "right" };
export const MOUTH = "m";
const MAX_PITS = 9;

export const beyond = ([row, column], direction) => [row + MOVES[direction][0], column + MOVES[direction][1]];
export const directionOfAction = (action) => action.split("_").at(-1);
export const isPit = (symbol) => /[1-9]/.test(symbol);

export function cellsOf(rows, columns) {
  return Array.from({ length: rows * columns }, (_, index) => [Math.floor(index / columns), index % columns]);
}

export class MazeMap {
  /** The server has aligned the text, so its lines are of equal length. */
  constructor(text) {
    this.lines = text.split("\n").map((line) => [...line]);
    this.rows = (this.lines.length - 1) / 2;
    this.columns = (this.lines[0].length - 1) / 4;
    this.cells = cellsOf(this.rows, this.columns);
  }

  /** Returns a map that has only its border, and the start at the top left. */
  static blank(rows, columns) {
    const walls = (dashes) => `+${`${dashes}+`.repeat(columns)}`;
    const inside = Array(rows).fill(`|${" ".repeat(4 * columns - 1)}|`);
    const map = new MazeMap([walls("---"), inside.join(`\n${walls("   ")}\n`), walls("---")].join("\n"));
    map.put([0, 0], "S");
    return map;
  }

  get text() {
    return this.lines.map((line) => line.join("")).join("\n");
  }

  /** The pieces of the border, each as a cell and a direction. */
  get border() {
    return this.cells.flatMap((cell) => DIRECTIONS.map((side) => [cell, side])).filter((place) => this.isBorder(...place));
  }

  has([row, column]) {
    return row >= 0 && row < this.rows && column >= 0 && column < this.columns;
  }

  at([row, column]) {
    return this.lines[2 * row + 1][4 * column + 2];
  }

  put([row, column], symbol) {
    this.lines[2 * row + 1][4 * column + 2] = symbol;
  }

  find(symbol) {
    return this.cells.find((cell) => this.at(cell) === symbol);
  }

  isBorder(cell, direction) {
    return !this.has(beyond(cell, direction));
  }

  isShut([row, column], direction) {
    const [down, right] = MOVES[direction];
    return this.lines[2 * row + 1 + down][4 * column + 2 + 2 * right] !== " ";
  }

  setShut([row, column], direction, shut) {
    const [down, right] = MOVES[direction];
    const line = this.lines[2 * row + 1 + down];
    if (right) line[4 * column + 2 + 2 * right] = shut ? "|" : " ";
    else line.fill(shut ? "-" : " ", 4 * column + 1, 4 * column + 4);
  }

  /** A maze has one exit, so opening the border closes any other gap in it. */
  toggleWall(cell, direction) {
    const wasShut = this.isShut(cell, direction);
    if (this.isBorder(cell, direction)) for (const place of this.border) this.setShut(...place, true);
    this.setShut(cell, direction, !wasShut);
  }

  /** Empties a cell. A river that ran into it now ends before it, and the later pits move up. */
  erase(cell) {
    const symbol = this.at(cell);
    this.put(cell, " ");
    for (const each of this.cells) {
      const other = this.at(each);
      if (isPit(symbol) && isPit(other) && other > symbol) this.put(each, String(other - 1));
      if (FLOWS[other] && `${beyond(each, FLOWS[other])}` === `${cell}`) this.put(each, MOUTH);
    }
  }

  /** Moves something of which a maze has only one. */
  moveTo(cell, symbol) {
    for (const each of this.cells) if (this.at(each) === symbol) this.put(each, " ");
    this.erase(cell);
    this.put(cell, symbol);
  }

  addPit(cell) {
    const count = this.cells.filter((each) => isPit(this.at(each))).length;
    if (isPit(this.at(cell)) || count >= MAX_PITS) return;
    this.erase(cell);
    this.put(cell, String(count + 1));
  }

  /** Puts a river's mouth on a cell. If the cell `from` is a mouth beside it, that river flows on. */
  addRiver(cell, from) {
    if (this.at(cell) === MOUTH) return;
    this.erase(cell);
    this.put(cell, MOUTH);
    if (!from || !this.has(from) || this.at(from) !== MOUTH) return;
    for (const [arrow, direction] of Object.entries(FLOWS)) {
      if (`${beyond(from, direction)}` !== `${cell}`) continue;
      this.put(from, arrow);
      this.setShut(from, direction, false);
    }
  }

  /** Returns a map of another size, with as much of this one as fits. */
  resized(rows, columns) {
    const map = MazeMap.blank(rows, columns);
    const kept = new MazeMap(this.text);
    for (const cell of kept.cells) if (!map.has(cell)) kept.erase(cell);
    for (const cell of kept.cells.filter((each) => map.has(each))) {
      map.put(cell, kept.at(cell));
      for (const side of DIRECTIONS) {
        if (!kept.isBorder(cell, side) && !map.isBorder(cell, side)) map.setShut(cell, side, kept.isShut(cell, side));
      }
    }
    // The exit moves with its stretch of the border.
    for (const [[row, column], side] of kept.border.filter((place) => !kept.isShut(...place))) {
      const exitRow = side === "down" ? rows - 1 : Math.min(row, rows - 1);
      const exitColumn = side === "right" ? columns - 1 : Math.min(column, columns - 1);
      map.setShut([exitRow, exitColumn], side, false);
    }
    if (!map.find("S")) map.moveTo([0, 0], "S");
    return map;
  }
}
