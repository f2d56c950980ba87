// Draws one group and its episodes. Model text only ever becomes a text node.
const COLOURED = ["doubt", "verification", "backtracking", "self_correction", "search_by_trial", "found"];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(className, label, action) {
  return Object.assign(element("button", className, label), { type: "button", onclick: action });
}

function textView(text, { search, maths }) {
  const parts = search ? text.split(new RegExp(`(${search.replace(/[^\w\s]/g, "\\$&")})`, "i")) : [text];
  return parts.flatMap((part, at) => (at % 2 ? [element("mark", "found", part)] : maths ? withMaths(part) : [part]));
}

function pieceView([text, kind], options) {
  if (kind === "tool_call") return element("span", "tool-call", text);
  if (kind === "command") return element("span", "tool-call command", text);
  const piece = element(kind ? "mark" : "span", COLOURED.includes(kind) ? kind : "", ...textView(text, options));
  return Object.assign(piece, { title: kind.replaceAll("_", " ") });
}

function turnView({ speaker, pieces, tried }, options) {
  const heading = element("div", "speaker", speaker, tried && element("span", `pill ${tried.split(" ").pop()}`, tried));
  const isOutput = speaker === "tool"; // a $ in it is not mathematics
  const views = pieces.map((piece) => pieceView(piece, isOutput ? { ...options, maths: false } : options));
  const text = element("pre", isOutput ? "output" : "", ...views);
  return element("div", speaker === "model" ? "turn model" : "turn", heading, text);
}

function rewardView({ parts, reason, numbers }) {
  const lines = parts.map(([name, score, why]) => element("li", "", element("b", "", `${name} ${score}`), why && `: ${why}`));
  const isNews = reason && !parts.some(([, , why]) => why === reason);
  if (isNews) lines.push(element("li", "", numbers.reward && element("b", "", `reward ${numbers.reward}: `), reason));
  return element("ul", "reward quiet", ...lines);
}

function detailsView([title, text]) {
  const kindOf = (line) => (title !== "diff" ? "" : /^(\+\+\+|---|@@)/.test(line) ? "quiet" : { "+": "added", "-": "removed" }[line[0]] ?? "");
  const lines = text.split(/(?<=\n)/).map((line) => element("span", kindOf(line), line));
  const view = element("details", "details", element("summary", "speaker", title), element("pre", "output", ...lines));
  return Object.assign(view, { open: title === "diff" });
}

function rolloutView(rollout, options) {
  const { turns, tags, verdict, numbers, answers, tries, details } = rollout;
  const body = element("div", "episode", ...turns.map((turn) => turnView(turn, options)));
  const marks = [...body.querySelectorAll("mark")];
  let current = -1;
  const open = (isOpen) => {
    body.classList.toggle("open", isOpen);
    opener.textContent = isOpen ? "Fold" : "Open whole";
  };
  const opener = button("opener", "Open whole", () => open(!body.classList.contains("open")));
  const next = button("next", `Next highlight (${marks.length})`, () => {
    marks[current]?.classList.remove("current");
    current = (current + 1) % marks.length;
    marks[current].classList.add("current");
    marks[current].scrollIntoView({ block: body.classList.contains("open") ? "center" : "nearest" });
    next.textContent = `Next highlight (${current + 1} of ${marks.length})`;
  });
  const facts = [...Object.entries(numbers).map((pair) => pair.join(" ")), ...tags];
  if (tries.length) facts.push(`tries: ${tries.map((right) => (right ? "right" : "wrong")).join(", ")}`);
  const heading = element("p", "heading quiet", element("span", `pill ${verdict}`, verdict), element("span", "facts", facts.join(" · ")), opener, marks.length && next);
  const revised = answers.length && element("p", "revised", "First answer ", element("code", "", answers[0]), ", last answer ", element("code", "", answers[1]));
  return element("div", "rollout", heading, revised, body, ...details.map(detailsView), rewardView(rollout));
}

function groupView({ run, step, heldOut, teaches, prompt, answer, rollouts, size }, options) {
  const count = `${rollouts.length} of its ${size} rollouts`;
  const facts = [run, step !== null && `step ${step}`, heldOut && "held out", teaches && "teaches", count, answer && `gold answer: ${answer}`];
  const asked = element("div", "prompt", ...prompt.map((turn) => turnView(turn, options)));
  const heading = element("p", "quiet", facts.filter(Boolean).join(" · "));
  return element("div", "card group", heading, asked, ...rollouts.map((rollout) => rolloutView(rollout, options)));
}
