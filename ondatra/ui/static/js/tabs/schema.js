// Schema: each table's columns, then the model's neighbours and settings.

import { call } from "../api.js";
import { h } from "../dom.js";
import { headings, table } from "../parts/grid.js";
import { facts, links } from "../parts/notices.js";
import { liveView } from "../parts/view.js";
import { modelNamed } from "../store.js";

const modelLinks = (names) => links(names.map((name) => ({ type: "model", name })));

export const schemaTab = ({ name }, signal) =>
  liveView(signal, async () => {
    const { tables, settings } = await call("schema", { model: name });
    const { file, upstream, downstream } = modelNamed(name);
    return [
      tables.map((it) => [tables.length > 1 && h("h3", it.name), columns(it)]),
      facts([
        ["File", [h("code", file)]],
        ["Reads", modelLinks(upstream)],
        ["Read by", modelLinks(downstream)],
        ...Object.entries(settings).map(([key, value]) => [key, [h("code", value)]]),
      ]),
    ];
  });

function columns({ columns }) {
  if (!columns.length) return h("p.muted", "The columns are known after the first run.");
  const row = ({ name, type, description }) => [
    h("td", h("b", name)),
    h("td", h("code", type ?? "")),
    h("td.muted", description),
  ];
  return table("Columns", headings("Column", "Type", "Description"), columns.map(row));
}
