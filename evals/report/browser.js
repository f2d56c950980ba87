// The filters. Each says how many rollouts the page holds (n) of all that there are (N), and lives in the address.
const runs = Object.entries(JSON.parse(document.getElementById("data").textContent));
const filters = document.getElementById("filters");
const SELECTS = ["run", "step", "behaviour", "verdict", "failure", "teaches"];
const PAGE = 10;
const list = document.getElementById("groups");
const more = document.getElementById("more");
let listing; // the groups that pass the filters, and the options to draw them with

const groups = runs.flatMap(([run, data]) => data.groups.map((group) => ({ ...group, run })));
const cellOf = (group, rollout) => ({ ...rollout, run: group.run, task: group.task, step: group.step, teaches: group.teaches, count: 1 });
const held = groups.flatMap((group) => group.rollouts.map((rollout) => cellOf(group, rollout)));
const all = runs.flatMap(([run, data]) => data.counts.map((cell) => ({ ...cell, run })));
const heldMarks = held.flatMap(({ turns }) => turns.flatMap((turn) => turn.marks ?? []));
const markedBehaviours = new Set(heldMarks.map(([, , behaviour]) => behaviour));
const styles = markStyles([...new Set(heldMarks.map(([, , , kind]) => kind))]);

function valuesOf(cell, name) {
  if (name === "behaviour") return cell.tags;
  if (name === "teaches") return [cell.teaches ? "teach" : "teach nothing"];
  return cell[name] === null || cell[name] === "" ? [] : [String(cell[name])];
}

function passes(cell, chosen, except) {
  return SELECTS.every((name) => name === except || !chosen[name] || valuesOf(cell, name).includes(chosen[name]));
}

// For each value of one filter, how many rollouts have it and pass the other filters. "" counts them all.
function tally(cells, name, chosen) {
  const counts = new Map();
  for (const cell of cells.filter((each) => passes(each, chosen, name))) {
    for (const value of ["", ...valuesOf(cell, name)]) counts.set(value, (counts.get(value) ?? 0) + cell.count);
  }
  return counts;
}

function offer(name, value) {
  const counts = tally(all, name, {});
  const order = { step: (a, b) => a - b, behaviour: (a, b) => counts.get(a) - counts.get(b), run: () => 0 };
  const values = [...counts.keys()].filter(Boolean).sort(order[name] ?? ((a, b) => counts.get(b) - counts.get(a)));
  const isUnknown = value && !values.includes(value); // a link to it must find nothing, not everything
  if (isUnknown) values.push(value);
  const select = filters.elements[name];
  select.replaceChildren(...["", ...values].map((each) => new Option("", each)));
  select.value = value;
  select.parentElement.hidden = values.length < (name === "run" ? 2 : 1);
}

// Groups that are already drawn are left alone, with whatever the reader has opened and scrolled in them.
function showMore() {
  const drawn = list.children.length;
  const views = listing.groups.slice(drawn, drawn + PAGE).map((group) => groupView(group, listing.options));
  list.append(...views);
  hideNeedlessOpeners(views);
  more.hidden = list.children.length === listing.groups.length;
}

function number(counts, value) {
  return (counts.get(value) ?? 0).toLocaleString("en");
}

// The totals are not kept by task, so under a task a filter counts only what the page holds.
function labelOptions(cells, chosen) {
  for (const name of SELECTS) {
    const [here, there] = [tally(cells, name, chosen), tally(all, name, chosen)];
    for (const option of filters.elements[name].options) {
      const total = chosen.task ? "" : ` of ${number(there, option.value)}`;
      option.text = `${option.value || "all"} (${number(here, option.value)}${total})`;
    }
  }
}

function matchingGroups(chosen, search) {
  const holds = (turns) => turns.some(({ text }) => text.toLowerCase().includes(search));
  const keep = (group, rollout) => passes(cellOf(group, rollout), chosen) && (!search || holds([...group.prompt, ...rollout.turns]));
  const byStep = (a, b) => a.step - b.step || a.heldOut - b.heldOut; // a step's evaluation follows its training
  const candidates = chosen.task ? groups.filter(({ task }) => task === chosen.task).sort(byStep) : groups;
  return candidates
    .map((group) => ({ ...group, matching: group.rollouts.filter((rollout) => keep(group, rollout)) }))
    .filter((group) => group.matching.length);
}

function whyEmpty({ run, task }) {
  const isHeld = groups.some((group) => group.task === task && (!run || group.run === run));
  if (!task || isHeld) return "No rollout in this page passes these filters.";
  return `This page holds no group of task ${task}${run ? ` in ${run}` : ""}.`;
}

function render() {
  const chosen = Object.fromEntries(new FormData(filters));
  const search = chosen.search.trim().toLowerCase();
  const behaviour = markedBehaviours.has(chosen.behaviour) ? chosen.behaviour : ""; // some, such as cut_off, have no marks
  listing = { groups: matchingGroups(chosen, search), options: { search, behaviour, styles, maths: !chosen.raw } };
  list.replaceChildren();
  showMore();

  const cells = chosen.task ? held.filter(({ task }) => task === chosen.task) : held;
  labelOptions(cells, chosen);
  const found = listing.groups.reduce((sum, group) => sum + group.matching.length, 0).toLocaleString("en");
  const [here, there] = [cells, all].map((each) => number(tally(each, "run", chosen), chosen.run));
  const among = search || chosen.task ? `the ${here} rollouts in this page` : `${there} rollouts`;
  document.getElementById("count").textContent = `${found} of ${among}`;
  document.getElementById("chosen-task").hidden = !chosen.task;
  document.getElementById("task-id").textContent = chosen.task;
  document.getElementById("empty").textContent = listing.groups.length ? "" : whyEmpty(chosen);
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  for (const name of SELECTS) offer(name, saved.get(name) ?? "");
  for (const name of ["search", "task"]) filters.elements[name].value = saved.get(name) ?? "";
  filters.elements.raw.checked = saved.has("raw");
  render();
}

function followAddress() {
  restore();
  if (location.hash.includes("=")) filters.scrollIntoView();
}

function changed() {
  history.replaceState(null, "", `#${new URLSearchParams([...new FormData(filters)].filter(([, value]) => value))}`);
  render();
}

document.getElementById("legend").append(...[...styles.values()].map((style) => markView([style], style.label)));
filters.addEventListener("input", changed);
filters.addEventListener("change", (event) => event.target.name !== "search" && changed());
filters.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("all-tasks").addEventListener("click", () => {
  filters.elements.task.value = "";
  changed();
});
more.addEventListener("click", showMore);
window.addEventListener("hashchange", followAddress);
// A link to the address that the page already has raises no hashchange.
document.addEventListener("click", (event) => event.target.closest("a")?.href === location.href && followAddress());
followAddress();
