// What a project without models shows in place of the canvas.

import { addModel } from "./add-model.js";
import { byId, fill, h } from "./dom.js";
import { blank } from "./parts/notices.js";
import { on, store } from "./store.js";

on("project", () => {
  const isEmpty = !store.project.models.length;
  byId("welcome").hidden = !isEmpty;
  byId("world").hidden = byId("zoom").hidden = !store.project.models.length;
  const add = h("button.primary", { onclick: () => addModel() }, "Add your first model");
  const words =
    "A model is one file in `models/` that fills one table. Point one at a web API, or run `ondatrasql init` for an example.";
  fill(byId("welcome"), isEmpty && blank("No models yet", words, add));
});
