// Draws one group and its episodes. Model text only ever becomes a text node.
// Where marks overlap, the first in this order gives the tint, and each of the others an underline.
const COLOURS = new Map([
  ["self_correction", "#d94536"], ["backtracking", "#b04fc4"], ["verification", "#2f6fed"], ["doubt", "#e0b000"],
  ["search_by_trial", "#1aa3b5"], ["subgoal_setting", "#7c9a1e"], ["repetition", "#8892a0"],
]);
const SPARE_COLOURS = ["#f0741e", "#e8509c", "#9a6a3c", "#6a5ae0", "#4a7c8c"];
const SEARCH_HIT = { label: "search", colour: "#1a9e5c", rank: -1 };

// How each of these kinds of mark is drawn. Those without a colour of their own come just before repetition.
function markStyles(kinds) {
  const known = [...COLOURS.keys()];
  const others = kinds.filter((kind) => !COLOURS.has(kind)).sort();
  const order = [...known.slice(0, -1), ...others, known.at(-1)].filter((kind) => kinds.includes(kind));
  return new Map(order.map((kind, rank) => {
    const label = COLOURS.has(kind) ? kind.replace("self_", "self-").replaceAll("_", " ") : kind;
    const colour = COLOURS.get(kind) ?? SPARE_COLOURS[others.indexOf(kind) % SPARE_COLOURS.length];
    return [kind, { label, colour, rank }];
  }));
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(className, label, action) {
  return Object.assign(element("button", className, label), { type: "button", onclick: action });
}

function markView(styles, ...children) {
  const [tint, ...underlines] = styles.map(({ colour }) => colour);
  const mark = element("mark", styles.includes(SEARCH_HIT) ? "found" : "", ...children);
  mark.title = styles.map(({ label }) => label).join(", ");
  mark.style.background = `${tint}48`;
  mark.style.boxShadow = underlines.map((colour, at) => `0 ${2 * (at + 1)}px ${colour}`).join(", ");
  return mark;
}

// A turn's marks and search hits. `views` collects the elements that draw each.
function marksOf({ text, marks = [] }, { search, styles }) {
  const hits = search ? [...text.matchAll(new RegExp(search.replace(/[^\w\s]/g, "\\$&"), "gi"))] : [];
  return [
    ...marks.map(([start, end, behaviour, kind]) => ({ start, end, behaviour, style: styles.get(kind), views: [] })),
    ...hits.map((hit) => ({ start: hit.index, end: hit.index + hit[0].length, style: SEARCH_HIT, views: [] })),
  ].sort((a, b) => a.start - b.start || a.end - b.end);
}

// Draws `content`, which stands for the text from `start` to `end`, under every mark that touches it.
function underMarks(content, start, end, marks) {
  const touching = marks.filter((mark) => mark.start < end && mark.end > start);
  if (!touching.length) return content;
  const styles = [...new Set(touching.map(({ style }) => style))].sort((a, b) => a.rank - b.rank);
  const view = markView(styles, content);
  for (const mark of touching) mark.views.push(view);
  return view;
}

// The text from `start` to `end`, cut wherever a mark begins or ends, but never inside a formula.
function stretchView(text, start, end, marks, hasMaths) {
  const found = hasMaths ? findFormulas(text.slice(start, end)) : [];
  const formulas = new Map(found.map((each) => [start + each.start, each.source]));
  const isInFormula = (at) => found.some((each) => start + each.start < at && at < start + each.end);
  const ofMarks = marks.flatMap((mark) => [mark.start, mark.end]).filter((at) => start < at && at < end && !isInFormula(at));
  const ofFormulas = found.flatMap((each) => [start + each.start, start + each.end]);
  const cuts = [...new Set([start, end, ...ofMarks, ...ofFormulas])].sort((a, b) => a - b);
  return cuts.slice(1).map((to, at) => {
    const from = cuts[at];
    return underMarks(formulas.has(from) ? formulaView(formulas.get(from)) : text.slice(from, to), from, to, marks);
  });
}

function turnView({ speaker, text, calls = [], tried }, marks, { maths }) {
  const heading = element("div", "speaker", speaker, tried && element("span", `pill ${tried.split(" ").pop()}`, tried));
  const isOutput = speaker === "tool"; // a $ in it is not mathematics
  const body = element("pre", isOutput ? "output" : "");
  let done = 0;
  for (const [start, end, command] of calls) {
    body.append(...stretchView(text, done, start, marks, maths));
    if (command) body.append(element("span", "tool-call command", underMarks(command, start, end, marks)));
    else body.append(element("span", "tool-call", ...stretchView(text, start, end, marks, false)));
    done = end;
  }
  body.append(...stretchView(text, done, text.length, marks, maths && !isOutput));
  return element("div", speaker === "model" ? "turn model" : "turn", heading, body);
}

function rewardView({ parts, reason, numbers, discount }) {
  const lines = parts.map(([name, score, why]) => element("li", "", element("b", "", `${name} ${score}`), why && `: ${why}`));
  const isNews = reason && !parts.some(([, , why]) => why === reason);
  if (isNews) lines.push(element("li", "", numbers.reward && element("b", "", `reward ${numbers.reward}: `), reason));
  if (discount) lines.push(element("li", "discount", discount));
  return element("ul", "reward quiet", ...lines);
}

function detailsView([title, text]) {
  const kindOf = (line) => (title !== "diff" ? "" : /^(\+\+\+|---|@@)/.test(line) ? "quiet" : { "+": "added", "-": "removed" }[line[0]] ?? "");
  const lines = text.split(/(?<=\n)/).map((line) => element("span", kindOf(line), line));
  const view = element("details", "details", element("summary", "speaker", title), element("pre", "output", ...lines));
  return Object.assign(view, { open: title === "diff" });
}

// What "Next highlight" visits: the chosen behaviour and the search's hits, or without either, every mark.
function stopsAmong(marks, { behaviour, search }) {
  const isAskedFor = (mark) => mark.style === SEARCH_HIT || mark.behaviour === behaviour;
  const wanted = behaviour || search ? marks.filter(isAskedFor) : marks;
  const passages = wanted.map(({ views }) => views);
  return passages.filter((views, at) => at === 0 || views[0] !== passages[at - 1][0] || views.at(-1) !== passages[at - 1].at(-1));
}

function nextButton(body, stops) {
  let current = -1;
  const next = button("next", `Next highlight (${stops.length})`, () => {
    for (const view of stops[current] ?? []) view.classList.remove("current");
    current = (current + 1) % stops.length;
    for (const view of stops[current]) view.classList.add("current");
    stops[current][0].scrollIntoView({ block: body.classList.contains("open") ? "center" : "nearest" });
    next.textContent = `Next highlight (${current + 1} of ${stops.length})`;
  });
  return next;
}

// The lines that were in the box stay where they are on the screen.
function unfold(body) {
  const read = body.scrollTop;
  body.classList.add("open");
  window.scrollBy(0, read);
}

// The heading stays where it is on the screen, and the box starts at the line that was under it.
function fold(body, heading) {
  const before = heading.getBoundingClientRect();
  const read = before.bottom - body.getBoundingClientRect().top;
  const current = body.querySelector(".current");
  const currentTop = current?.getBoundingClientRect().top;
  body.classList.remove("open");
  body.scrollTop = read;
  if (read > 0) window.scrollBy(0, body.getBoundingClientRect().top - before.bottom);
  if (currentTop >= before.bottom && currentTop < window.innerHeight) current.scrollIntoView({ block: "nearest" });
}

// Only a view that is in the page can be measured.
function hideNeedlessOpeners(views) {
  const episodes = views.flatMap((view) => [...view.querySelectorAll(".episode")]);
  const whole = episodes.filter((episode) => episode.scrollHeight <= episode.clientHeight);
  for (const episode of whole) episode.parentElement.querySelector(".opener").hidden = true;
}

function rolloutView(rollout, options) {
  const { turns, tags, verdict, numbers, answers, tries, details } = rollout;
  const marks = turns.map((turn) => marksOf(turn, options));
  const body = element("div", "episode", ...turns.map((turn, at) => turnView(turn, marks[at], options)));
  const opener = button("opener", "Open whole", () => {
    const isOpen = body.classList.contains("open");
    if (isOpen) fold(body, heading);
    else unfold(body);
    opener.textContent = isOpen ? "Open whole" : "Fold";
  });
  const stops = stopsAmong(marks.flat(), options);
  const next = stops.length && nextButton(body, stops);
  const facts = [...Object.entries(numbers).map((pair) => pair.join(" ")), ...tags];
  if (tries.length) facts.push(`tries: ${tries.map((right) => (right ? "right" : "wrong")).join(", ")}`);
  const heading = element("p", "heading quiet", element("span", `pill ${verdict}`, verdict), element("span", "facts", facts.join(" · ")), opener, next);
  const revised = answers.length && element("p", "revised", "First answer ", element("code", "", answers[0]), ", last answer ", element("code", "", answers[1]));
  return element("div", "rollout", heading, revised, body, ...details.map(detailsView), rewardView(rollout));
}

// The rollouts that the filters left out go below the button, so that nothing above it moves.
function restView(rollouts, options) {
  const summary = element("summary", "quiet", `The rest of this group (${rollouts.length})`);
  const rest = element("details", "rest", summary);
  rest.addEventListener("toggle", () => {
    const views = rollouts.map((rollout) => rolloutView(rollout, options));
    rest.append(...views);
    hideNeedlessOpeners(views);
  }, { once: true });
  return rest;
}

function groupView({ run, task, step, heldOut, teaches, prompt, answer, rollouts, matching }, options) {
  const count = `${matching.length} of its ${rollouts.length} rollouts`;
  const facts = [step !== null && `step ${step}`, heldOut && "held out", teaches && "teaches", count, answer && `gold answer: ${answer}`];
  const asked = element("div", "prompt", ...prompt.map((turn) => turnView(turn, marksOf(turn, options), options)));
  const link = Object.assign(element("a", "", `task ${task}`), { href: `#${new URLSearchParams({ run, task })}` });
  const heading = element("p", "quiet", `${run} · `, link, " · ", facts.filter(Boolean).join(" · "));
  const others = rollouts.filter((rollout) => !matching.includes(rollout));
  const views = matching.map((rollout) => rolloutView(rollout, options));
  return element("div", "card group", heading, asked, ...views, others.length && restView(others, options));
}
