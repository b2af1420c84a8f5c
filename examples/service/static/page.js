// The address holds the whole state, so that Back and bookmarks work. Text only ever reaches the page as text.

const byId = (id) => document.getElementById(id);
const [box, list, main] = [byId("q"), byId("suggestions"), document.querySelector("main")];
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const requests = {};

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const marked = (parts) => parts.map(([text, matched]) => (matched ? element("mark", {}, text) : text));

// Only the latest request of each kind may answer, or a slow reply could overwrite a newer one.
async function latest(kind, parameters) {
  requests[kind]?.abort();
  const { signal } = (requests[kind] = new AbortController());
  const reply = await fetch(`api/${kind}?${parameters}`, { signal });
  if (!reply.ok) throw new Error(reply.status < 500 ? "That search is not valid." : "Search is unavailable; try again.");
  return reply.json();
}

function go(change) {
  const state = new URLSearchParams(location.search);
  state.delete("page");
  change(state);
  history.pushState(null, "", `?${state}`);
  show();
}

function toggle(name, value) {
  go((state) => (state.has(name, value) ? state.delete(name, value) : state.append(name, value)));
}

function label(name, value) {
  if (name !== "price") return value;
  const [low, high] = value.split("-");
  return low === "0" ? `Under $${high}` : high ? `$${low} to $${high}` : `$${low} and up`;
}

function facet(state, name, counts) {
  const shown = new Map(counts.filter(([, count]) => count));
  for (const value of state.getAll(name)) shown.set(value, shown.get(value) ?? 0);
  const rows = [...shown].map(([value, count]) => {
    const tick = { type: "checkbox", id: `${name}:${value}`, checked: state.has(name, value) };
    const input = element("input", { ...tick, onchange: () => toggle(name, value) });
    return element("label", {}, input, label(name, value), element("small", {}, count));
  });
  return rows.length ? [element("fieldset", { name }, element("legend", {}, name), ...rows)] : [];
}

function card(product) {
  const node = byId("product").content.cloneNode(true);
  node.querySelector(".picture").dataset.colour = product.colour;
  node.querySelector("use").setAttribute("href", `#${product.category}`);
  node.querySelector(".brand").append(`${product.brand} · ${product.colour}`);
  node.querySelector("h2").append(...marked(product.title));
  node.querySelector(".description").append(...marked(product.description));
  node.querySelector(".price").append(money.format(product.price));
  node.querySelector(".rating").append(`★ ${product.rating.toFixed(1)}`);
  return node;
}

function pager(page, pages) {
  const button = (text, to) => {
    const onclick = () => (go((state) => state.set("page", to)), scrollTo(0, 0));
    return element("button", { onclick, disabled: to < 1 || to > pages, ariaCurrent: to === page }, text);
  };
  const first = Math.max(1, Math.min(page - 3, pages - 6));
  const numbers = Array.from({ length: Math.min(7, pages) }, (_, at) => button(first + at, first + at));
  return pages > 1 ? [button("Previous", page - 1), ...numbers, button("Next", page + 1)] : [];
}

function render(state, found) {
  const focused = document.activeElement.id;
  const ticked = [...state].filter(([name]) => name in found.facets);
  const chip = ([name, value]) => element("button", { onclick: () => toggle(name, value) }, `${label(name, value)} ×`);
  byId("total").textContent = `${found.total} ${found.total === 1 ? "product" : "products"}`;
  byId("timing").textContent = `${found.milliseconds} ms on ${found.engine}`;
  byId("ticked").replaceChildren(...ticked.map(chip));
  byId("facets").replaceChildren(...Object.entries(found.facets).flatMap((entry) => facet(state, ...entry)));
  byId("products").replaceChildren(...found.products.map(card));
  byId("pages").replaceChildren(...pager(Number(state.get("page") ?? 1), found.pages));
  if (!found.total) byId("products").append(element("p", { className: "empty" }, "Nothing matches. Try other words."));
  byId(focused)?.focus();
}

async function show() {
  const state = new URLSearchParams(location.search);
  box.value = state.get("q") ?? "";
  byId("sort").value = state.get("sort") ?? "best";
  main.ariaBusy = true;
  suggest([]);
  try {
    render(state, await latest("search", state));
  } catch (error) {
    if (error.name === "AbortError") return;
    for (const id of ["total", "timing", "pages"]) byId(id).replaceChildren();
    byId("products").replaceChildren(element("p", { className: "empty", role: "alert" }, error.message));
  }
  main.ariaBusy = false;
}

function search(text) {
  go((state) => state.set("q", text));
}

function suggest(suggestions) {
  requests.suggest?.abort();
  const options = suggestions.map(({ title, category }, at) => {
    const text = element("span", {}, ...marked(title));
    const option = { id: `suggestion-${at}`, role: "option", onmousedown: () => search(text.textContent) };
    return element("li", option, text, element("small", {}, category));
  });
  list.replaceChildren(...options);
  list.hidden = !options.length;
  box.ariaExpanded = !list.hidden;
  box.removeAttribute("aria-activedescendant");
}

const chosen = () => list.querySelector('[aria-selected="true"]');

box.oninput = () => latest("suggest", new URLSearchParams({ q: box.value })).then(suggest, () => {});
box.onblur = () => suggest([]);
box.onkeydown = (event) => {
  if (list.hidden || !["ArrowDown", "ArrowUp", "Escape"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Escape") return suggest([]);
  const down = event.key === "ArrowDown";
  const next = (down ? chosen()?.nextSibling : chosen()?.previousSibling) ?? (down ? list.firstChild : list.lastChild);
  for (const option of list.children) option.ariaSelected = option === next;
  box.setAttribute("aria-activedescendant", next.id);
};
byId("search").onsubmit = (event) => {
  event.preventDefault();
  search(chosen()?.firstChild.textContent ?? box.value);
};
byId("sort").onchange = (event) => go((state) => state.set("sort", event.target.value));
addEventListener("popstate", show);
show();
