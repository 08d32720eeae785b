// "Add model": a form made from a connector's parameters.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { closeDialog, showDialog } from "./parts/dialog.js";
import { failure, prose } from "./parts/notices.js";
import { refresh } from "./pulse.js";
import { go } from "./route.js";
import { store } from "./store.js";

const REST = {
  name: "rest",
  doc: "Any JSON API, without code. `records` is the path to the rows in its answer.",
  parameters: [
    { name: "url", required: true },
    { name: "records", default: "optional, such as data.items" },
  ],
};

const field = (label, control) => h("label.field", h("span", label), control);
const textInput = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

export function addModel(chosen) {
  const connectors = [...store.project.connectors, REST];
  const name = textInput({ required: true, placeholder: "raw.my_table", autofocus: true });
  const options = connectors.map((it) => h("option", { selected: it.name === chosen }, it.name));
  const source = h("select", { onchange: drawParameters }, options);
  const [about, parameters, outcome] = [h("p.muted"), h(".fields"), h("div")];

  function drawParameters() {
    const connector = connectors[source.selectedIndex];
    fill(about, prose(connector.doc ?? ""));
    fill(parameters, connector.parameters.map(parameterField));
  }

  async function submit(event) {
    event.preventDefault();
    const given = [...parameters.querySelectorAll("input")].filter((input) => input.value !== "");
    const config = Object.fromEntries(given.map((input) => [input.dataset.name, input.value]));
    try {
      const made = await call("new", { name: name.value.trim(), source: source.value, config });
      await refresh();
      closeDialog();
      go("model", made.name, "code");
    } catch (error) {
      fill(outcome, failure(error));
    }
  }

  drawParameters();
  const buttons = h(
    ".row",
    h("small.muted.grow", prose("Writes a YAML file in `models/`")),
    h("button", { type: "button", onclick: closeDialog }, "Cancel"),
    h("button.primary", "Create"),
  );
  const fields = h(".fields", field("Name", name), field("Source", source));
  showDialog("Add model", h("form.stack", { onsubmit: submit }, fields, about, parameters, outcome, buttons));
}

const parameterField = ({ name, required, default: usual }) =>
  field(name, textInput({ "data-name": name, required, placeholder: required ? "required" : usual }));
