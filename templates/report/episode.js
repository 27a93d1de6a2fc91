"use strict";
// A model's text reaches the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const getById = (id) => document.getElementById(id);
const slider = getById("slider");
const getEpisode = () => data.episodes[getById("episode-select").selectedIndex];
const endings = { success: "success", failure: "failure", truncated: "truncated", stopped: "stopped" };

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function formatValue(value) {
  if (Array.isArray(value)) return `[${value.join(", ")}]`;
  if (typeof value === "number" && !Number.isInteger(value)) return String(+value.toPrecision(5));
  return value === null ? "none" : String(value);
}

const formatSigned = (number) => (number > 0 ? "+" : "") + formatValue(number);

const formatEvents = (events) => events.slice(0, 2).join(", ") + (events[2] ? ", …" : "");

function createTagRow(name, className, items) {
  const tags = items.map((item) => createElement("span", `tag ${className}`, item));
  return tags.length ? createElement("p", "", createElement("b", "", name), ...tags) : "";
}

function showStep(number) {
  const { start, steps, failing, unknown, ending } = getEpisode();
  slider.value = number = Math.max(0, Math.min(number, steps.length));
  const step = steps[number - 1];
  const elapsedSteps = steps.slice(0, number);
  const before = Object.assign({}, start, ...elapsedSteps.slice(0, -1).map(({ changes }) => changes));
  const state = { ...before, ...step?.changes };
  const failingNow = step ? step.failing : failing;
  const failingBefore = step ? (steps[number - 2]?.failing ?? failing) : [];
  const total = elapsedSteps.reduce((sum, { reward }) => sum + reward, 0);
  const rewards = Object.entries(step?.rewards ?? {}).map(([part, n]) => `${part} ${formatSigned(n)}`);
  const fallbackNote = unknown[number - 1] ? ["the first valid one: the policy has no answer"] : [];

  const time = formatValue(step?.time ?? 0);
  getById("position").value =
    `step ${number} of ${steps.length}, at ${time} s, return ${formatValue(total)}`;
  getById("previous").disabled = number === 0;
  getById("next").disabled = number === steps.length;
  getById("step-details").replaceChildren(
    createElement("h4", "", step ? step.action : "Start"),
    createTagRow("Action", "warn", step?.invalid ? [`invalid: ${step.invalid}`] : fallbackNote),
    createTagRow("Events", "warn", step?.events ?? []),
    createTagRow("Fails", "bad", failingNow),
    createTagRow("Holds again", "good", failingBefore.filter((name) => !failingNow.includes(name))),
    createTagRow("Reward", "", rewards),
    createTagRow("Ending", { success: "good", failure: "bad" }[ending] ?? "",
      number === steps.length ? [endings[ending]] : []),
  );
  getById("variables").replaceChildren(...data.variables.map((name) => {
    const changed = step && name in step.changes;
    const cells = [name, formatValue(state[name]), changed ? formatValue(before[name]) : ""];
    const columns = cells.map((cell) => createElement("td", "", cell));
    return createElement("tr", changed ? "changed" : "", ...columns);
  }));
  highlightStates(state);
  selectItem(getById("steps"), number);
}

function selectItem(list, number) {
  list.querySelector(".current")?.classList.remove("current");
  const item = list.children[number];
  item.classList.add("current");
  // scrollIntoView would move the whole page too.
  const minScroll = item.offsetTop + item.offsetHeight - list.clientHeight;
  list.scrollTop = Math.max(Math.min(list.scrollTop, item.offsetTop), minScroll);
}

function highlightStates(state) {
  for (const { figure, variables } of data.machines) {
    for (const [name, vertices] of variables) {
      for (const [value, id] of vertices) {
        figure.querySelector(`[data-id="${id}"]`)?.classList.toggle("active", state[name] === value);
      }
    }
  }
}

function showEpisode() {
  const rows = getEpisode().steps.map((step, index) => [
    [index + 1],
    [step.action, createElement("small", "", formatEvents(step.events))],
    [formatSigned(step.reward)],
  ]);
  getById("steps").replaceChildren(...[[[0], ["start"]], ...rows].map((row, number) => {
    const item = createElement("li", "", ...row.map((cell) => createElement("span", "", ...cell)));
    item.addEventListener("click", () => showStep(number));
    return item;
  }));
  slider.max = rows.length;
  showStep(0);
}

for (const machine of data.machines) {
  const drawing = getById(`figure-${machine.diagram}`).querySelector(".drawing").cloneNode(true);
  for (const part of drawing.querySelectorAll("[id]")) {
    part.dataset.id = part.id;
    part.removeAttribute("id");
  }
  machine.figure = createElement("figure", "", createElement("figcaption", "", machine.title), drawing);
  getById("machines").append(machine.figure);
}
for (const { seed, ending, steps } of data.episodes) {
  const length = `${steps.length} step${steps.length === 1 ? "" : "s"}`;
  const label = `seed ${seed}: ${endings[ending]} after ${length}`;
  getById("episode-select").append(createElement("option", "", label));
}
const lengths = data.episodes.map(({ steps }) => steps.length);
getById("episode-select").selectedIndex = lengths.indexOf(Math.max(...lengths));
getById("episode-select").addEventListener("change", showEpisode);
getById("previous").addEventListener("click", () => showStep(+slider.value - 1));
getById("next").addEventListener("click", () => showStep(+slider.value + 1));
slider.addEventListener("input", () => showStep(+slider.value));
getById("steps").addEventListener("keydown", (event) => {
  const offset = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
  if (offset) {
    event.preventDefault();
    showStep(+slider.value + offset);
  }
});
showEpisode();
