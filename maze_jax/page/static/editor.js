// Drawing a maze with a pointer or the keyboard, or typing its map. The map's text is the only state.

import { mazeBoard } from "./board.js";
import { buttonGroup, byId, cellName, directionOfKey, html, icon, sentence, wholeNumber } from "./common.js";
import { MazeMap, beyond } from "./maps.js";

const moving = (name, symbol) => ({
  name,
  hint: `Choose a cell to move the ${name.toLowerCase()} there.`,
  use: (map, { cell }) => map.moveTo(cell, symbol),
});
// By the names of their icons.
const TOOLS = {
  wall: {
    name: "Wall or exit",
    hint: "Choose a line between cells to add or remove a wall. Choose the border to put the exit there.",
    use: (map, { cell, side }) => map.toggleWall(cell, side),
  },
  start: moving("Start", "S"),
  key: moving("Key", "K"),
  treasure: moving("Chest", "T"),
  exit_key: moving("Exit key", "E"),
  waves: {
    name: "River",
    hint: "Choose neighbouring cells one after another, from the river's source to its mouth.",
    use: (map, { cell }, before) => map.addRiver(cell, before),
  },
  pit: {
    name: "Pit",
    hint: "Choose two or more cells. Each pit leads to the next, and the last leads to the first.",
    use: (map, { cell }) => map.addPit(cell),
  },
  erase: { name: "Erase", hint: "Choose a cell to empty it.", use: (map, { cell }) => map.erase(cell) },
};
const KEYBOARD_HINT = " With the keyboard on the maze: the arrows choose a cell, Enter uses the tool, and Shift with an arrow changes a wall.";
const MAX_UNDOS = 100;

/** `state.text` is what the person wrote, and `state.map` is the last text that had the shape of a map. */
export function mapEditor(state, maxSide, change) {
  const holder = byId("model-truth");
  const history = [];
  let board = null;
  let cursor = [0, 0];
  let lastUsed = null;
  let faultyCells = [];

  function replace(text) {
    history.push(state.text);
    history.splice(0, history.length - MAX_UNDOS);
    byId("model-text").value = text;
  }

  function commit(map) {
    replace(map.text);
    faultyCells = [];
    change({ text: map.text, map: map.text, underStart: "" });
    draw();
  }

  function use(tool, place) {
    const map = new MazeMap(state.map);
    tool.use(map, place, lastUsed);
    lastUsed = place.cell;
    cursor = place.cell;
    commit(map);
  }

  function chooseTool(tool) {
    lastUsed = null;
    change({ tool });
    showTool();
  }

  function showTool() {
    showPressed(state.tool);
    byId("model-tool-hint").replaceChildren(TOOLS[state.tool].hint, html("span", { class: "keys" }, KEYBOARD_HINT));
  }

  function draw() {
    const map = new MazeMap(state.map);
    cursor = [Math.min(cursor[0], map.rows - 1), Math.min(cursor[1], map.columns - 1)];
    board = mazeBoard(state, [], "The maze that you are drawing");
    for (const cell of faultyCells) {
      board.square(cell, "marks", { class: "faulty" });
      board.cross(cell);
    }
    board.square(cursor, "marks", { class: "cursor" });
    holder.replaceChildren(board.node);
    byId("model-cursor").textContent = `Cell ${cellName(cursor)} ${map.at(cursor)}`;
    byId("model-hidden").hidden = !state.underStart;
    byId("model-rows").value = map.rows;
    byId("model-columns").value = map.columns;
    byId("model-revert").disabled = !history.length;
  }

  function resize() {
    const [rows, columns] = ["model-rows", "model-columns"].map((id) => wholeNumber(byId(id), 1, maxSide));
    commit(new MazeMap(state.map).resized(rows, columns));
  }

  const buttons = Object.entries(TOOLS).map(([tool, { name }]) => html("button", { "data-tool": tool }, icon(tool), name));
  byId("model-tool-list").append(...buttons);
  const showPressed = buttonGroup(byId("model-tool-list"), "tool", chooseTool);
  showTool();

  holder.onclick = (event) => {
    if (state.mode === "draw") use(TOOLS[state.tool], board.locate(event));
  };
  holder.onkeydown = (event) => {
    const direction = directionOfKey(event);
    const isUse = event.key === "Enter" || event.key === " ";
    if (state.mode !== "draw" || !(direction || isUse)) return;
    event.preventDefault();
    if (isUse) use(TOOLS[state.tool], { cell: cursor, side: "right" });
    else if (event.shiftKey) use(TOOLS.wall, { cell: cursor, side: direction });
    else {
      cursor = beyond(cursor, direction).map((value) => Math.max(value, 0));
      draw();
    }
  };
  byId("model-text").value = state.text;
  byId("model-text").oninput = (event) => change({ text: event.target.value });
  for (const id of ["model-rows", "model-columns"]) {
    byId(id).max = maxSide;
    byId(id).onchange = resize;
  }
  byId("model-clear").onclick = () => {
    const { rows, columns } = new MazeMap(state.map);
    commit(MazeMap.blank(rows, columns));
  };
  byId("model-revert").onclick = () => {
    byId("model-text").value = history.pop();
    change({ text: byId("model-text").value });
  };

  return {
    draw,
    replace,
    /** Says what is wrong with the map, if anything is, and points at the line or the cells. */
    showFault(fault) {
      faultyCells = fault?.cells ?? [];
      byId("model-fault").hidden = !fault;
      byId("model-done").disabled = Boolean(fault);
      byId("model-text").setAttribute("aria-invalid", Boolean(fault));
      if (!fault) return;
      const places = faultyCells.length ? ` See the ✗ at ${faultyCells.map(cellName).join(", ")}.` : "";
      byId("model-fault-text").textContent = sentence(fault.message) + places;
      const lines = (fault.lines ?? []).map((line, index) => {
        const isFaulty = index + 1 === fault.line;
        return html(isFaulty ? "mark" : "span", {}, `${isFaulty ? ">" : " "}${String(index + 1).padStart(3)}  ${line}\n`);
      });
      byId("model-fault-lines").replaceChildren(...lines.slice(-4));
    },
  };
}
