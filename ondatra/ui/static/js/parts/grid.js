// Tables. Values arrive as text and are shown as they are, so no digit is lost.

import { h } from "../dom.js";
import { isNumber } from "../format.js";

const LONG = 60;

export const table = (label, headings, rows) =>
  h(
    ".grid",
    { tabindex: 0 },
    h(
      "table",
      { "aria-label": label },
      h("thead", h("tr", headings)),
      h(
        "tbody",
        rows.map((row) => h("tr", row)),
      ),
    ),
  );

export const headings = (...names) => names.map((name) => h("th", name));

/** With `sorting` ({column, descending, choose}), a heading is a button. */
export function grid({ columns, types, values }, sorting) {
  const alignments = types.map((type) => (isNumber(type) ? "number" : ""));
  const heading = (name, index) => {
    const words = [h("span", name), h("small", { title: types[index] }, types[index])];
    const order = sorting?.column === name ? (sorting.descending ? "descending" : "ascending") : null;
    const button = sorting && h("button", { "data-key": `sort:${name}`, onclick: () => sorting.choose(name) }, words);
    return h(`th.${alignments[index]}`, { scope: "col", "aria-sort": order }, button ?? words);
  };
  return table(
    "Rows",
    columns.map(heading),
    values.map((row) => row.map((value, index) => cell(value, alignments[index]))),
  );
}

export function cell(value, alignment = "") {
  if (value === null) return h(`td.null.${alignment}`, "null");
  if (value.length <= LONG && !value.includes("\n")) return h(`td.value.${alignment}`, value);
  return h("td", h("details", h("summary", value.slice(0, LONG)), h("pre", value)));
}
