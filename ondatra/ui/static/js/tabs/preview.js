// Preview: the requests, the first rows, and what a run would change. Nothing is kept.

import { start, startButton } from "../actions.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { counted, grouped, joined } from "../format.js";
import { showFailure } from "../parts/dialog.js";
import { grid } from "../parts/grid.js";
import { blank, problem } from "../parts/notices.js";
import { view } from "../parts/view.js";
import { on, store } from "../store.js";

export function previewTab({ name }, signal) {
  const tab = view(async () => {
    const { activity } = store;
    if (activity?.model !== name || activity.stopped) return invitation(name);
    if (activity.running) return [waiting(), transcript()];
    const found = await call("previewed");
    return found ? outcome(found) : [activity.problems.map(problem), transcript()];
  });
  on("activity", tab.reload, signal);
  return tab;
}

function invitation(name) {
  const button = startButton("", "Start preview", () => start("preview", { model: name }));
  return blank(
    "Try it first",
    "A preview fetches the first rows and says what a run would change. Nothing is kept.",
    button,
  );
}

function waiting() {
  const stop = h("button.small", { "data-key": "stop", onclick: () => call("stop").catch(showFailure) }, "Stop");
  return h(".row", h("span.dot.running"), h("span.grow", "Fetching…"), stop);
}

function transcript() {
  const lines = store.events.map((event) => event.text).filter(Boolean);
  return lines.length > 0 && h("pre.output", lines.join("\n"));
}

function outcome({ rows, slice, total_rows, stopped_early, differences, problems }) {
  const extent = joined(slice, counted(total_rows, "row"), stopped_early && "stopped early: the source has more");
  return [
    problems.map(problem),
    differences.map(difference),
    transcript(),
    h("small.muted", extent),
    rows.columns.length > 0 && grid(rows),
  ];
}

function difference({ table, is_new, added, changed, removed, notes }) {
  const badge = (state, number, verb) => number > 0 && h(`span.badge.${state}`, `${grouped(number)} ${verb}`);
  const badges = [badge("ok", added, "added"), badge("warn", changed, "changed"), badge("failed", removed, "removed")];
  const words = is_new
    ? "A run would create"
    : badges.some(Boolean)
      ? "A run would change"
      : "A run would change no row of";
  return h(
    "div",
    h(".row.wrap", words, h("b", table), badges),
    notes.map((note) => h("p.muted", note)),
  );
}
