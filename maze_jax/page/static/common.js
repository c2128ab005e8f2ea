// What the three activities share. Text enters the page only as text nodes, never as markup.

const SVG = "http://www.w3.org/2000/svg";
const KEYS = { ArrowUp: "up", ArrowDown: "down", ArrowLeft: "left", ArrowRight: "right" };
const ARROWS = { up: "↑", left: "←", down: "↓", right: "→" };
const MAX_SEED = 2 ** 32 - 1;

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 40 40", "aria-hidden": true }, svg("use", { href: `#${name}` }));
export const tableRow = (cells, attributes) => html("tr", attributes, ...cells.map((cell) => html("td", {}, cell)));

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const cellName = ([row, column]) => `(${row}, ${column})`;
export const sameCell = (one, other) => one[0] === other[0] && one[1] === other[1];
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith("?") ? "" : "."}`;
export const randomSeed = () => Math.floor(Math.random() * 100000);

/** Returns an activity's state as it was before a reload, and a function that saves it. */
export function keptState(name, defaults) {
  const key = `maze-jax ${name}`;
  const state = { ...defaults, ...JSON.parse(sessionStorage.getItem(key)) };
  return [state, () => sessionStorage.setItem(key, JSON.stringify(state))];
}

export async function call(name, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/page/${name}`, request).catch(() => {
    throw new Error("The server does not answer. Is maze-jax serve still running?");
  });
  if (response.ok) return response.json();
  if (response.status === 413) throw new Error("That is too much text for a map.");
  if (response.status !== 400) throw new Error("The server failed. Its terminal shows why.");
  throw new Error(sentence((await response.json()).message));
}

export function showProblem(error, retry) {
  byId("problem-text").textContent = error.message;
  byId("retry").onclick = retry;
  byId("problem").hidden = false;
}

/**
 * Returns a function that runs `task`, which brings a section up to date. Calls that come while it runs lead to one
 * more run. `task` gets a function that says whether such a call has come, so that it can drop an outdated reply.
 */
export function refresher(section, task) {
  let running = false;
  let outdated = false;
  return async function refresh() {
    outdated = true;
    if (running) return;
    running = true;
    section.setAttribute("aria-busy", true);
    while (outdated) {
      outdated = false;
      try {
        await task(() => outdated);
        byId("problem").hidden = true;
      } catch (error) {
        showProblem(error, refresh);
      }
    }
    section.setAttribute("aria-busy", false);
    running = false;
  };
}

export const directionOfKey = (event) => KEYS[event.key];

export function fillPad(pad, move) {
  for (const [direction, arrow] of Object.entries(ARROWS)) {
    const button = html("button", { class: direction, "aria-label": direction }, arrow);
    button.onclick = () => move(direction);
    pad.append(button);
  }
}

/** Makes a group's buttons choose a value of one `data-` attribute. Returns a function that shows the choice. */
export function buttonGroup(group, name, choose) {
  for (const button of group.children) button.onclick = () => choose(button.dataset[name]);
  return (value) => {
    for (const button of group.children) button.setAttribute("aria-pressed", button.dataset[name] === value);
  };
}

export function showInventory(list, inventory) {
  const chips = Object.entries(inventory).map(([item, held]) => {
    const name = item.replace("_", " ");
    let label = held ? `${name} ✓` : `no ${name}`;
    if (typeof held === "number") label = `${name}: ${held}`;
    return html("li", { class: held ? "held" : "" }, icon(item), label);
  });
  list.replaceChildren(...chips);
}

/** Connects the level, the number and the button that choose a maze. Returns a function that shows the choice. */
export function mazeChooser(prefix, stages, choose) {
  const level = byId(`${prefix}-stage`);
  const number = byId(`${prefix}-seed`);
  for (const stage of stages) {
    const [pack, group, ...rest] = stage.toLowerCase().split("/");
    const heading = `${pack}: ${group}`;
    if (level.lastChild?.label !== heading) level.append(html("optgroup", { label: heading }));
    const details = rest.join(", ").replace("+", " and ").replace(/stage-0(\d)-/, "stage $1, ").replace(/x(?=\d)/, "×");
    level.lastChild.append(html("option", { value: stage }, `${group[0].toUpperCase()}${group.slice(1)}, ${details}`));
  }
  const changed = () => choose({ stage: level.value, seed: wholeNumber(number, 0, MAX_SEED) });
  level.onchange = changed;
  number.onchange = changed;
  byId(`${prefix}-new`).onclick = () => choose({ stage: level.value, seed: randomSeed() });
  return ({ stage, seed }) => {
    level.value = stage;
    number.value = seed;
  };
}

export const wholeNumber = (input, least, most) => Math.min(Math.max(Math.trunc(Number(input.value)), least), most);
