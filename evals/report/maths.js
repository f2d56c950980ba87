// Draws the LaTeX that models write as MathML. It builds only the elements named here, and sets no attribute from the
// text, so a formula can do nothing but be read. A command that it does not know is shown as it was written.
const MATHML = document.getElementById("mathml").namespaceURI;
const FORMULA = new RegExp([
  /```[^]*?(?:```|$)|`[^`\n]{1,300}`|\\[$\\]/, // code and escapes, which are matched only to be passed over
  /\$\$((?:[^$\\]|\\[^]){1,2000})\$\$/,
  /(?<!\d(?!\$[\\^]))\$(?!\s)((?:[^$\\\n]|\\.){1,300})(?<!\s)\$(?!\d)/, // 5$ is a price, but 2$\pi$ is not
  /\\\[([^]{1,2000}?)\\\]/,
  /\\\(([^]{1,1000}?)\\\)/,
  /(\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){1,300}\})/,
].map((pattern) => pattern.source).join("|"), "g");
const BREAKS_AFTER = /^[=<>≤≥≠≈≡⇒⟹⟺→+−×⋅,]$/;
const LONGEST_UNBROKEN = 24; // characters of LaTeX
const SYMBOLS = new Map(`alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ kappa κ lambda λ mu μ nu ν
  xi ξ pi π rho ρ sigma σ tau τ phi ϕ varphi φ chi χ psi ψ omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ Pi Π Sigma Σ Phi Φ
  Omega Ω times × cdot ⋅ div ÷ pm ± mp ∓ le ≤ leq ≤ ge ≥ geq ≥ ne ≠ neq ≠ approx ≈ equiv ≡ sim ∼ cong ≅ infty ∞ sum ∑
  prod ∏ int ∫ partial ∂ to → rightarrow → leftarrow ← Rightarrow ⇒ implies ⟹ iff ⟺ in ∈ notin ∉ subset ⊂ subseteq ⊆
  cup ∪ cap ∩ emptyset ∅ forall ∀ exists ∃ angle ∠ triangle △ circ ∘ perp ⊥ parallel ∥ mid ∣ ldots … dots … cdots ⋯
  lfloor ⌊ rfloor ⌋ lceil ⌈ rceil ⌉ langle ⟨ rangle ⟩ prime ′ | ‖ { { } } % % $ $ # # & & _ _`
  .trim().split(/\s+/).flatMap((word, at, words) => (at % 2 ? [] : [[word, words[at + 1]]])));
const NAMED = /^(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|lim|min|max|gcd|det|deg|b?mod)$/;
const SKIPPED = /^(?:left|right|[bB]igg?[lr]?|displaystyle|limits|!)$/;
const ACCENTS = new Map([["overline", "‾"], ["bar", "‾"], ["hat", "^"], ["vec", "→"], ["overrightarrow", "→"], ["dot", "˙"]]);
const FENCES = new Map([["pmatrix", "()"], ["bmatrix", "[]"], ["vmatrix", "||"], ["cases", "{"]]);

function mathNode(tag, ...children) {
  const node = document.createElementNS(MATHML, tag);
  node.append(...children);
  return node;
}

function parseFormula(source) {
  const tokens = source.match(/\\(?:text\w*|mbox|operatorname|begin|end)\{[^{}]*\}|\\[a-zA-Z]+|\\[^]|\d+(?:\.\d+)?|\S/gu) ?? [];

  function row(...ends) {
    const nodes = [];
    while (tokens.length && !ends.some((end) => tokens[0].startsWith(end))) nodes.push(scripted());
    return mathNode("mrow", ...nodes);
  }

  function enclosed(end) {
    const inside = row(end);
    tokens.shift();
    return inside;
  }

  function argument() {
    if (/^\d./.test(tokens[0] ?? "")) tokens.unshift(...tokens.shift().split(/(?<=^.)/)); // \frac12
    return atom();
  }

  function scripted() {
    const base = atom(), scripts = {};
    while (["^", "_"].includes(tokens[0]) && !scripts[tokens[0]]) scripts[tokens.shift()] = atom();
    const tag = scripts._ ? (scripts["^"] ? "msubsup" : "msub") : scripts["^"] && "msup";
    return tag ? mathNode(tag, base, ...[scripts._, scripts["^"]].filter(Boolean)) : base;
  }

  function table(name) {
    const rows = [mathNode("mtr")];
    if (name === "array") argument();
    for (let after = "&"; after && !after.startsWith("\\end"); ) {
      rows.at(-1).append(mathNode("mtd", row("&", "\\\\", "\\end")));
      if ((after = tokens.shift()) === "\\\\") rows.push(mathNode("mtr"));
    }
    const [open = "", close = ""] = FENCES.get(name) ?? "";
    return mathNode("mrow", mathNode("mo", open), mathNode("mtable", ...rows), mathNode("mo", close));
  }

  function command(name, inside) {
    if (name === "begin") return table(inside);
    if (inside !== undefined) return mathNode("mtext", inside.replaceAll(" ", "\u00a0"));
    if (/^[dtc]?frac$/.test(name)) return mathNode("mfrac", argument(), argument());
    if (/^d?binom$/.test(name)) {
      const stack = mathNode("mfrac", argument(), argument());
      stack.setAttribute("linethickness", "0");
      return mathNode("mrow", mathNode("mo", "("), stack, mathNode("mo", ")"));
    }
    if (name === "sqrt") {
      const degree = tokens[0] === "[" && tokens.shift() && enclosed("]");
      return degree ? mathNode("mroot", argument(), degree) : mathNode("msqrt", argument());
    }
    if (name === "boxed") {
      const box = mathNode("mrow", argument());
      box.setAttribute("class", "boxed");
      return box;
    }
    if (name === "pmod") return mathNode("mrow", mathNode("mtext", "\u00a0(mod\u00a0"), argument(), mathNode("mtext", ")"));
    if (name.startsWith("math")) return argument();
    if (ACCENTS.has(name)) return mathNode("mover", argument(), mathNode("mo", ACCENTS.get(name)));
    if (SYMBOLS.has(name)) return mathNode(/\p{L}/u.test(SYMBOLS.get(name)) ? "mi" : "mo", SYMBOLS.get(name));
    if (NAMED.test(name)) return mathNode("mtext", `\u2009${name}\u2009`);
    if (SKIPPED.test(name)) return mathNode("mrow");
    return mathNode("mtext", /^(?:[\s,;:\\]|q?quad)$/.test(name) ? "\u2002" : `\\${name}`);
  }

  function atom() {
    const token = tokens.shift() ?? "";
    if (token === "{") return enclosed("}");
    if (token.length > 1 && token[0] === "\\") return command(...token.match(/^\\([a-zA-Z]+|[^])(?:\{([^]*)\})?/).slice(1));
    if (/^[()[\]|]$/.test(token)) return mathNode("mtext", token);
    return mathNode(/^\d/.test(token) ? "mn" : /\p{L}/u.test(token) ? "mi" : "mo", token === "-" ? "−" : token);
  }

  return [...row().children];
}

// Browsers never wrap MathML, so a long formula is cut after its operators. A part that is still too wide scrolls.
function formulaView(source) {
  const parts = [[]];
  for (const node of parseFormula(source)) {
    const isSign = /^[([]?$/.test(parts.at(-1).at(-1)?.textContent ?? "");
    const isOperator = node.localName === "mo" && !isSign && BREAKS_AFTER.test(node.textContent);
    parts.at(-1).push(node);
    if (isOperator && source.length > LONGEST_UNBROKEN) parts.push([]);
  }
  const views = parts.filter((nodes) => nodes.length).map((nodes) => element("span", "", mathNode("math", ...nodes)));
  return element("span", "formula", ...views);
}

// Whether what lies between two dollar signs is an amount and then prose, as in "$5 each, or $x", or breaks off, as in "$5-$.50".
function isPrice(between) {
  if (!/^[\d.]/.test(between) || /[\\^_{]/.test(between)) return false;
  return /[^\s=<>+*/-]\s+\p{L}{2}|\n\n|[-–+*/=(]$|<</u.test(between);
}

// Where the text's formulas are, as { start, end, source }.
function findFormulas(text) {
  const formulas = [];
  FORMULA.lastIndex = 0;
  for (let found; (found = FORMULA.exec(text)); ) {
    const source = found.slice(1).find(Boolean);
    if (!source) continue;
    if (found[0].startsWith("$") && isPrice(source)) FORMULA.lastIndex = found.index + found[0].indexOf(source);
    else formulas.push({ start: found.index, end: FORMULA.lastIndex, source });
  }
  return formulas;
}
