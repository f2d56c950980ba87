// The filters. Each says how many rollouts the page holds (n) of all that there are (N), and lives in the address.
const runs = Object.entries(JSON.parse(document.getElementById("data").textContent));
const filters = document.getElementById("filters");
const SELECTS = ["run", "step", "behaviour", "verdict", "failure", "teaches"];
const PAGE = 10;
const list = document.getElementById("groups");
const more = document.getElementById("more");
let listing; // the groups that pass the filters, and the options to draw them with

const groups = runs.flatMap(([run, data]) => data.groups.map((group) => ({ ...group, run })));
const cellOf = (group, rollout) => ({ ...rollout, run: group.run, step: group.step, teaches: group.teaches, count: 1 });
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

function offer(name) {
  const counts = tally(all, name, {});
  const order = { step: (a, b) => a - b, behaviour: (a, b) => counts.get(a) - counts.get(b), run: () => 0 };
  const values = [...counts.keys()].filter(Boolean).sort(order[name] ?? ((a, b) => counts.get(b) - counts.get(a)));
  filters.elements[name].append(...["", ...values].map((value) => new Option("", value)));
  filters.elements[name].parentElement.hidden = values.length < (name === "run" ? 2 : 1);
}

// Groups that are already drawn are left alone, with whatever the reader has opened and scrolled in them.
function showMore() {
  const drawn = list.children.length;
  const views = listing.groups.slice(drawn, drawn + PAGE).map((group) => groupView(group, listing.options));
  list.append(...views);
  hideNeedlessOpeners(views);
  more.hidden = list.children.length === listing.groups.length;
}

function render() {
  const chosen = Object.fromEntries(new FormData(filters));
  const number = (counts, value) => (counts.get(value) ?? 0).toLocaleString("en");
  for (const name of SELECTS) {
    const [here, there] = [tally(held, name, chosen), tally(all, name, chosen)];
    for (const option of filters.elements[name].options) {
      option.text = `${option.value || "all"} (${number(here, option.value)} of ${number(there, option.value)})`;
    }
  }
  const search = chosen.search.trim().toLowerCase();
  const holds = (turns) => turns.some(({ text }) => text.toLowerCase().includes(search));
  const keep = (group, rollout) => passes(cellOf(group, rollout), chosen) && (!search || holds([...group.prompt, ...rollout.turns]));
  const matching = groups
    .map((group) => ({ ...group, matching: group.rollouts.filter((rollout) => keep(group, rollout)) }))
    .filter((group) => group.matching.length);
  const behaviour = markedBehaviours.has(chosen.behaviour) ? chosen.behaviour : ""; // some, such as cut_off, have no marks
  listing = { groups: matching, options: { search, behaviour, styles, maths: !chosen.raw } };
  list.replaceChildren();
  showMore();
  const found = matching.reduce((sum, group) => sum + group.matching.length, 0).toLocaleString("en");
  const among = search ? `the ${number(tally(held, "run", chosen), chosen.run)} in this page` : number(tally(all, "run", chosen), chosen.run);
  document.getElementById("count").textContent = `${found} of ${among} rollouts`;
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  for (const name of [...SELECTS, "search"]) filters.elements[name].value = saved.get(name) ?? "";
  for (const name of SELECTS) if (filters.elements[name].selectedIndex < 0) filters.elements[name].value = "";
  filters.elements.raw.checked = saved.has("raw");
  render();
}

function changed() {
  history.replaceState(null, "", `#${new URLSearchParams([...new FormData(filters)].filter(([, value]) => value))}`);
  render();
}

SELECTS.forEach(offer);
document.getElementById("legend").append(...[...styles.values()].map((style) => markView([style], style.label)));
filters.addEventListener("input", changed);
filters.addEventListener("change", (event) => event.target.name !== "search" && changed());
filters.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("hashchange", () => { restore(); filters.scrollIntoView(); });
more.addEventListener("click", showMore);
restore();
