// The SQL box.

import { call } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { editor } from "../parts/editor.js";
import { grid } from "../parts/grid.js";
import { liveView } from "../parts/view.js";
import { store } from "../store.js";

let text = null;

export function sqlTab(_, signal) {
  text ??= firstQuery();
  let query = null;
  const result = liveView(signal, async () => {
    if (!query) return null;
    const rows = await call("sql", { query });
    const count = counted(rows.values.length, "row");
    return [h("small.muted", { role: "status" }, rows.more ? `The first ${count}` : count), grid(rows)];
  });
  const run = () => ((query = text), result.reload());
  return [
    editor({
      text,
      language: "sql",
      label: "Query",
      autofocus: true,
      oninput: (typed) => (text = typed),
      onsubmit: run,
    }),
    h(".row", h("button.primary", { onclick: run }, "Run query"), h("small.muted", "Ctrl-Enter")),
    result,
  ];
}

function firstQuery() {
  const stored = store.project.models.find(
    (model) => store.status[model.name]?.rows && /^[a-z_]\w*\.[a-z_]\w*$/i.test(model.name),
  );
  return stored ? `SELECT *\nFROM ${stored.name}\nLIMIT 100` : "";
}
