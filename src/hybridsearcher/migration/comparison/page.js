// Draws the plot and the list of queries. Data only ever becomes text nodes.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const missing = new Set(data.missing);
const altered = new Set(data.altered);
const texts = { old: data.oldTexts, new: data.newTexts?.map((text, number) => text ?? data.oldTexts[number]) };
const PAGE = 25;

function add(parent, tag, className = "", text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

function addShape(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const counted = (number) => number.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const signed = (number, digits) => (number > 0 ? "+" : number < 0 ? "−" : "") + Math.abs(number).toFixed(digits);

function figuresOf(query) {
  const parts = query.ndcg === null ? [] : [`nDCG ${signed(query.ndcg, 3)}`];
  parts.push(query.overlap === null ? "neither side found anything" : `overlap ${percent(query.overlap)}`);
  parts.push(query.blame === null ? "same hits" : `blame: ${query.blame}`);
  return [...parts, ...query.emptyLegs.map((leg) => `the ${leg} leg went empty`)].join(" · ");
}

// The class and the words for one hit. `other` is its place on the other side, if it has one.
function changeOf(side, number, place, other) {
  if (other === place) return ["", ""];
  if (other !== undefined) {
    const rose = side === "old" ? other < place : place < other;
    return ["moved", `${rose ? "↑" : "↓"} ${side === "old" ? "to" : "from"} ${other + 1}`];
  }
  if (side === "new") return ["entered", "+ entered"];
  return missing.has(number) ? ["missing", "✕ missing"] : ["dropped", "− dropped"];
}

function addRankings(parent, query) {
  if (query.evidence) add(parent, "p", "evidence", query.evidence);
  const columns = add(parent, "div", "rankings");
  columns.style.gridTemplateRows = `repeat(${1 + Math.max(1, query.old.length, query.new.length)}, auto)`;
  const relevant = new Set(query.relevant);
  for (const [side, title, other] of [["old", "Old", "new"], ["new", "New", "old"]]) {
    const column = add(columns, "div", side);
    const heading = add(column, "h3", "", title);
    // A saved run has no text of its own.
    const excerpts = texts[side] ?? texts[other];
    if (excerpts && !texts[side]) add(heading, "span", "faint", ` (text from the ${other} index)`);
    const list = add(column, "ol");
    const places = new Map(query[other].map((number, place) => [number, place]));
    if (!query[side].length) add(list, "li", "hit faint", "Nothing found");
    query[side].forEach((number, place) => {
      const [kind, words] = changeOf(side, number, place, places.get(number));
      const hit = add(list, "li", `hit ${kind}`);
      hit.dataset.number = number;
      add(hit, "span", "rank", place + 1);
      add(hit, "bdi", "key", data.ids[number]);
      if (words) add(hit, "span", "mark change", words);
      if (relevant.has(number)) add(hit, "span", "mark", "★ relevant");
      if (altered.has(number)) add(hit, "span", "mark altered", "≠ text differs");
      add(hit, "bdi", "faint", excerpts?.[number]);
    });
  }
  columns.addEventListener("pointerover", (event) => {
    const number = event.target.closest(".hit")?.dataset.number;
    for (const hit of columns.querySelectorAll("[data-number]")) hit.classList.toggle("twin", hit.dataset.number === number);
  });
}

function addQuery(parent, query, open) {
  const details = add(parent, "details");
  const summary = add(details, "summary");
  add(add(summary, "b"), "bdi", "", query.id);
  add(summary, "bdi", "text", query.text ?? "(no text)");
  add(summary, "span", "faint", figuresOf(query));
  const fill = () => details.open && details.childElementCount === 1 && addRankings(details, query);
  details.addEventListener("toggle", fill);
  details.open = open;
  fill();
}

// Only a page of queries is in the document at a time, so that thousands stay quick. Returns a way to show one.
function drawList(section) {
  const controls = add(section, "div", "controls");
  const search = Object.assign(add(controls, "input"), { type: "search", placeholder: "Find a query by id or text" });
  const cause = add(controls, "select");
  search.ariaLabel = search.placeholder;
  cause.ariaLabel = "Cause";
  cause.add(new Option("Any cause", ""));
  for (const blame of new Set(data.queries.map((query) => query.blame))) if (blame) cause.add(new Option(blame, blame));
  add(section, "p", "faint", `↑ ↓ moved · + entered the top ${data.k} · − dropped out of it · ✕ missing from the new index · ★ judged relevant · ≠ the two sides hold different text`);
  add(section, "p", "faint", "How far a cause moved the ranking is the rank-biased overlap that it alone costs: 0% is the same ranking, and 100% has no hit in common.");
  const count = add(section, "p", "faint count");
  const list = add(section, "div", "list");
  const more = add(section, "button", "", "Show more");
  let chosen = [];

  function showMore() {
    const start = list.childElementCount;
    chosen.slice(start, start + PAGE).forEach((query, place) => addQuery(list, query, start + place === 0));
    count.textContent = `Showing ${counted(list.childElementCount)} of ${counted(chosen.length)}.`;
    more.hidden = list.childElementCount === chosen.length;
  }
  function show(queries) {
    chosen = queries;
    list.replaceChildren();
    showMore();
  }
  function filter() {
    const words = search.value.trim().toLowerCase();
    const matches = (query) => `${query.id} ${query.text ?? ""}`.toLowerCase().includes(words);
    show(data.queries.filter((query) => matches(query) && (!cause.value || query.blame === cause.value)));
  }
  search.addEventListener("input", filter);
  cause.addEventListener("change", filter);
  more.addEventListener("click", showMore);
  filter();
  return (query) => {
    search.value = cause.value = "";
    show([query, ...data.queries.filter((other) => other !== query)]);
    section.scrollIntoView();
  };
}

function drawPlot(section, open) {
  const valueOf = (query) => (data.judged ? query.ndcg : query.rbo === null ? null : 1 - query.rbo);
  const bars = data.queries.filter((query) => valueOf(query) !== null).sort((a, b) => (data.judged ? 1 : -1) * (valueOf(a) - valueOf(b)));
  const values = bars.map(valueOf);
  const worse = values.filter((value) => value < 0).length;
  const better = values.filter((value) => value > 0).length;
  const same = values.length - worse - better;
  const caption = data.judged
    ? `Change in nDCG@${data.k}: ${counted(worse)} worse (below the line), ${counted(same)} the same, ${counted(better)} better.`
    : `How far each ranking moved, from 0% (the same) to 100% (no hit in common): ${counted(better)} changed, ${counted(same)} the same. A change need not be for the worse.`;
  add(section, "p", "", caption);
  if (!worse && !better) return;

  const top = Math.ceil(10 * Math.max(0, values[0], values.at(-1))) / 10;
  const bottom = Math.floor(10 * Math.min(0, values[0])) / 10;
  const figure = add(section, "div", "plot");
  const axis = add(figure, "div", "axis faint");
  for (const tick of new Set([top, 0, bottom])) {
    add(axis, "span", "", data.judged ? signed(tick, 1) : percent(tick)).style.top = `${(100 * (top - tick)) / (top - bottom)}%`;
  }
  const slots = Math.max(bars.length, 10);
  const viewBox = `0 ${-top} ${slots} ${top - bottom}`;
  const svg = addShape(figure, "svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": caption });
  // Gaps between bars narrower than a few pixels would only shimmer.
  const width = 5 * slots < svg.clientWidth ? 0.8 : 1;
  for (const [name, sign] of data.judged ? [["worse", -1], ["better", 1]] : [["changed", 1]]) {
    const outlines = values.map((value, at) => (Math.sign(value) === sign ? `M${at} 0h${width}V${-value}H${at}z` : ""));
    addShape(svg, "path", { class: name, d: outlines.join("") });
  }
  addShape(svg, "path", { class: "zero", d: `M0 0H${slots}` });

  const hint = "One bar a query. Choose a bar to see its rankings.";
  const pointed = add(section, "p", "faint pointed", hint);
  function barAt(event) {
    const box = svg.getBoundingClientRect();
    return bars[Math.max(0, Math.floor((slots * (event.clientX - box.left)) / box.width))];
  }
  svg.addEventListener("pointermove", (event) => {
    const query = barAt(event);
    pointed.textContent = query ? `Query ${query.id} · ${figuresOf(query)}` : hint;
  });
  svg.addEventListener("click", (event) => barAt(event) && open(barAt(event)));
}

drawPlot(document.getElementById("plot"), drawList(document.getElementById("queries")));
