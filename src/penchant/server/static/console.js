// Text from the server reaches the page only as text nodes, and nothing here calls a route that writes.

const $ = (id) => document.getElementById(id);
const DIALS = ["diversity", "novelty", "explore"];
const basket = new Map();
const latest = new Map();
let model;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(text, onclick) {
  return Object.assign(element("button", "", text), { onclick });
}

async function ask(path, query = []) {
  const key = $("key").value.trim();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// A slow answer must not replace that of a later question.
async function show(path, query, draw) {
  const turn = Symbol();
  latest.set(path, turn);
  try {
    const answer = await ask(path, query);
    if (latest.get(path) === turn) draw(answer);
  } catch (error) {
    if (latest.get(path) === turn) $("problem").textContent = error.message;
  }
}

const titleOf = (item) => String(item.title ?? item[model.title] ?? item.item_id);
const titled = () => (model.title ? [["columns", model.title]] : []);

function row(item, note, ...after) {
  const text = element("div", "", element("b", "", titleOf(item)), ...(note ? [element("small", "", note)] : []));
  return element("li", "", text, ...after);
}

function actions(item) {
  const add = () => {
    basket.set(String(item.item_id), item);
    refresh();
  };
  return [button("Add", add), button("Similar", () => showSimilar(item))];
}

function showSimilar(item) {
  show("similar", [["item", item.item_id], ...titled()], ({ items }) => {
    $("alike").hidden = false;
    $("alike-heading").textContent = `Similar to ${titleOf(item)}`;
    $("similar").replaceChildren(...items.map((one) => row(one, "", actions(one)[0])));
  });
}

function refresh() {
  const user = $("user").value.trim();
  const remove = (id) => () => {
    basket.delete(id);
    refresh();
  };
  $("basket").replaceChildren(...[...basket].map(([id, item]) => row(item, "", button("Remove", remove(id)))));
  const query = [
    ...(user ? [["user", user]] : []),
    ...[...basket.keys()].map((id) => ["history", id]),
    ...DIALS.filter((dial) => +$(dial).value).map((dial) => [dial, $(dial).value]),
    ...($("repeats").value === model.recipe.repeats ? [] : [["repeats", $("repeats").value]]),
    ...$("where").value.split(";").filter((text) => text.trim()).map((text) => ["where", text.trim()]),
    ...titled(),
    ["explain", true],
  ];
  show("recommend", query, ({ items, warnings = [] }) => {
    $("heading").textContent = `Recommended for ${user || "a visitor"}${basket.size ? ", with this basket" : ""}`;
    $("problem").textContent = warnings.join(" ") || (items.length ? "" : "No item passes these rules.");
    $("request").textContent = `GET /v1/recommend?${new URLSearchParams(query)}`;
    $("list").replaceChildren(...items.map((item) => {
      const source = element("span", "source", `${item.source} ${item.score.toPrecision(3)}`);
      const made = row(item, item.reason, source, ...actions(item));
      made.prepend(element("span", "rank", item.rank));
      return made;
    }));
  });
}

function changeUser() {
  const user = $("user").value.trim();
  const draw = ({ count, events }) => {
    $("history-size").textContent = user && (count ? `${count.toLocaleString()} events` : "Nothing is known of them.");
    $("history").replaceChildren(...events.map((event) => {
      const note = ["rating" in event && `rated ${event.rating}`, event.timestamp?.slice(0, 10)];
      return row(event, "", element("small", "", note.filter(Boolean).join(", ")));
    }));
  };
  latest.delete("history");
  if (user) show("history", [["user", user]], draw);
  else draw({ count: 0, events: [] });
  refresh();
}

function search() {
  show("items", [["q", $("search").value]], ({ items }) => {
    const rows = items.map((item) => row(item, "", ...actions(item)));
    $("found").replaceChildren(...(rows.length ? rows : [element("li", "aside", "No item matches.")]));
  });
}

function showScores() {
  const best = new Map();
  for (const trial of model.leaderboard.filter(({ status }) => status === "done")) {
    const name = `${trial.metric} ${trial.model.split(":")[0]}`;
    if (!best.has(name)) best.set(name, trial);
  }
  $("verdict").textContent = model.verdict ?? `${model.label} was fitted by name, so it has no scores from a search.`;
  $("scores").hidden = !best.size;
  $("scores").tBodies[0].replaceChildren(...[...best.values()].map(({ metric, score, model: label }) =>
    element("tr", "", ...[metric, score.toFixed(4), label.replaceAll(",", ", ")].map((cell) => element("td", "", cell)))));
}

async function start() {
  try {
    model = await ask("model");
  } catch (error) {
    $("locked").hidden = false;
    $("key-problem").textContent = error.status !== 401 ? error.message : $("key").value && "That is not the key.";
    return;
  }
  $("locked").hidden = true;
  $("console").hidden = false;
  const sizes = ["users", "items", "events"].map((name) => `${model[name].toLocaleString()} ${name}`);
  $("about").textContent = [model.model, ...sizes].join(" · ");
  $("columns").textContent = model.columns.length ? `Columns: ${model.columns.join(", ")}` : "";
  $("repeats").value = model.recipe.repeats;
  $("user").value = model.some_users[0] ?? "";
  showScores();
  changeUser();
  search();
}

$("key").onchange = start;
$("user").oninput = changeUser;
$("search").oninput = search;
$("repeats").onchange = $("where").onchange = refresh;
$("random").onclick = () => {
  $("user").value = model.some_users[Math.floor(Math.random() * model.some_users.length)] ?? "";
  changeUser();
};
for (const dial of DIALS) {
  $(dial).oninput = () => {
    $(dial).previousElementSibling.value = $(dial).value;
    refresh();
  };
}
start();
