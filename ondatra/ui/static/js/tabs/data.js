// Data: a table's chart, and its rows or a summary of its columns.

import { start, startButton } from "../actions.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { counted, grouped, isNumber, rounded } from "../format.js";
import { cell, grid, headings, table } from "../parts/grid.js";
import { blank, meter, problem } from "../parts/notices.js";
import { liveView, view } from "../parts/view.js";
import { store } from "../store.js";
import { trend } from "./trend.js";

const PAGE = 50;

export function dataTab({ name }, signal) {
  let choices = fresh(name);
  const tab = liveView(signal, async () => {
    const { tables, problems: mistakes } = await call("schema", { model: name });
    const stored = tables.filter((it) => it.is_stored);
    const shown = stored.find((it) => it.name === choices.table) ?? stored[0];
    const problems = mistakes.length ? mistakes : [store.status[name]?.error].filter(Boolean);
    if (!shown) return [problems.map(problem), notRun(name)];
    const choose = ({ target }) => ((choices = fresh(target.value)), tab.reload());
    const options = stored.map((it) => h("option", { selected: it === shown }, it.name));
    const picker =
      stored.length > 1 && h("select", { "aria-label": "Table", "data-key": "table", onchange: choose }, options);
    return [problems.map(problem), picker, trend(shown, choices.chart), contents(shown, choices)];
  });
  return tab;
}

const fresh = (table) => ({ table, mode: "Rows", sort: null, descending: false, offset: 0, chart: {} });

const notRun = (name) =>
  blank(
    "No data yet",
    "Its rows appear here after a run.",
    startButton("", "Run with all it reads", () => start("run", { models: [`+${name}`] })),
  );

function contents({ name, columns }, choices) {
  if (!columns.some((column) => column.name === choices.sort)) choices.sort = null;
  const change = (changes) => (Object.assign(choices, changes), element.reload());
  const mode = (label) =>
    h(
      "button.small.chip",
      { "aria-pressed": choices.mode === label, "data-key": label, onclick: () => change({ mode: label }) },
      label,
    );
  const element = view(async () => {
    const [extent, body] = await (choices.mode === "Rows" ? rows(name, choices, change) : summary(name));
    return [h(".row", mode("Rows"), mode("Summary"), h("span.grow"), extent), body];
  });
  return element;
}

async function rows(name, { sort, descending, offset }, change) {
  const page = await call("rows", { table: name, sort, descending, offset, limit: PAGE });
  const end = offset + page.values.length;
  const turn = (label, sign, to, disabled) =>
    h(
      "button.small",
      { "aria-label": label, "data-key": label, disabled, onclick: () => change({ offset: to }) },
      sign,
    );
  const extent =
    page.total <= PAGE && !offset
      ? h("small.muted", counted(page.total, "row"))
      : [
          h("small.muted", `${grouped(offset + 1)}–${grouped(end)} of ${counted(page.total, "row")}`),
          turn("Previous page", "‹", offset - PAGE, offset === 0),
          turn("Next page", "›", offset + PAGE, end >= page.total),
        ];
  const choose = (column) => change({ sort: column, descending: column === sort && !descending, offset: 0 });
  return [extent, grid(page, { column: sort, descending, choose })];
}

async function summary(name) {
  const { total, columns, estimated } = await call("summary", { table: name });
  const row = ({ name, type, filled, distinct, min, max, mean }) => [
    h("td", h("b", name), h("div", h("small", type))),
    h(
      "td",
      { title: counted(total - filled, "null") },
      `${Math.floor((100 * filled) / (total || 1))}%`,
      meter(filled / (total || 1)),
    ),
    h("td", `${estimated ? "≈ " : ""}${grouped(distinct)}`),
    cell(min),
    cell(max),
    h("td", isNumber(type) && typeof mean === "number" && rounded(mean)),
  ];
  const titles = headings("Column", "Filled", "Distinct", "Min", "Max", "Mean");
  return [h("small.muted", counted(total, "row")), table("Summary", titles, columns.map(row))];
}
