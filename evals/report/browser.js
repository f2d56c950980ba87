"use strict";
// The browser of groups. Model text only ever becomes a text node.
const groups = JSON.parse(document.getElementById("data").textContent);
const filters = document.getElementById("filters");
const KINDS = ["doubt", "verification", "backtracking", "self_correction"];
const PAGE = 10;
let shown = PAGE;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function offer(name, values) {
  const options = [...new Set(values)].filter((value) => value !== null);
  filters.elements[name].append(new Option("all", ""), ...options.map((value) => new Option(value, value)));
}

function piece([text, kind]) {
  if (kind === "observation") return element("span", "observation", text);
  return kind ? Object.assign(element("mark", KINDS.includes(kind) ? kind : "", text), { title: kind }) : text;
}

function rolloutView({ pieces, tags, verdict, reason, numbers }) {
  const facts = [...Object.entries(numbers).map((pair) => pair.join(" ")), ...tags, reason].filter(Boolean);
  const heading = element("p", "quiet", element("span", `pill ${verdict}`, verdict), " ", facts.join(" · "));
  return element("div", "rollout", heading, element("pre", "", ...pieces.map(piece)));
}

function groupView({ run, step, heldOut, prompt, answer, rollouts }) {
  const facts = [run, step !== null && `step ${step}`, heldOut && "held out", answer && `gold answer: ${answer}`];
  const heading = element("p", "quiet", facts.filter(Boolean).join(" · "));
  return element("div", "card group", heading, element("pre", "prompt", prompt), ...rollouts.map(rolloutView));
}

function render() {
  const allows = (name, values) => [""].concat(values).map(String).includes(filters.elements[name].value);
  const keep = (rollout) => allows("behaviour", rollout.tags) && allows("verdict", rollout.verdict);
  const matching = groups
    .filter((group) => allows("run", group.run) && allows("step", group.step))
    .map((group) => ({ ...group, rollouts: group.rollouts.filter(keep) }))
    .filter((group) => group.rollouts.length);
  document.getElementById("groups").replaceChildren(...matching.slice(0, shown).map(groupView));
  document.getElementById("count").textContent = `${matching.length} of ${groups.length} groups`;
  document.getElementById("more").hidden = matching.length <= shown;
}

const rollouts = groups.flatMap((group) => group.rollouts);
offer("run", groups.map((group) => group.run));
offer("step", groups.map((group) => group.step).sort((a, b) => a - b));
offer("behaviour", rollouts.flatMap((rollout) => rollout.tags).sort());
offer("verdict", rollouts.map((rollout) => rollout.verdict).sort());
filters.addEventListener("change", () => { shown = PAGE; render(); });
document.getElementById("more").addEventListener("click", () => { shown += PAGE; render(); });
render();
