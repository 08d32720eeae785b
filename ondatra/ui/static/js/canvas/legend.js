// How many models are in each state. Each count is also a search for them.

import { byId, h, refill } from "../dom.js";
import { search } from "../search.js";
import { LABELS, stateOf } from "../states.js";
import { on, store } from "../store.js";

on("project data activity", () => {
  const byState = Object.groupBy(store.project.models, (model) => stateOf(model).state);
  const chip = ([state, label]) =>
    byState[state] &&
    h(
      "button.small.chip",
      { "data-key": state, onclick: () => search(`is:${state}`) },
      h(`span.dot.${state}`),
      label,
      h("span.muted", byState[state].length),
    );
  refill(byId("legend"), Object.entries(LABELS).map(chip));
});
