// The drawer under the canvas: how far a run has come, and what it says.

import { call } from "./api.js";
import { byId, fill, h, refill } from "./dom.js";
import { counted, duration, joined } from "./format.js";
import { showFailure } from "./parts/dialog.js";
import { meter, problem } from "./parts/notices.js";
import { link } from "./route.js";
import { on, store } from "./store.js";

const SHOWN_LINES = 300;
const drawer = byId("activity");
const [status, controls, progress] = [h("span.row.grow", { role: "status" }), h("span.row"), h("div")];
const log = h("ol", { tabindex: 0, "aria-label": "Output" });
let dismissed = null;
let showsLog = false;

drawer.append(h("header.row", status, controls), progress, log);
on("activity", draw);

function draw() {
  const { activity } = store;
  drawer.hidden = activity?.action !== "run" || activity.id === dismissed;
  if (drawer.hidden) return;
  const { ok = 0, failed = 0, skipped = 0 } = activity.results;
  const hasFailed = failed > 0 || activity.problems.length > 0;
  const state = activity.running ? "running" : activity.stopped ? "warn" : hasFailed ? "failed" : "ok";
  const title = { running: "Running", warn: "Stopped", failed: "Run failed", ok: "Run finished" }[state];
  const counts = joined(ok && `${ok} ok`, failed && `${failed} failed`, skipped && `${skipped} skipped`);
  const notice = store.events.findLast((event) => !event.model && event.text)?.text;
  refill(status, h(`span.dot.${state}`), h("b", title), h("small.muted", { title: notice }, joined(counts, notice)));
  drawControls(activity);
  progress.className = state;
  fill(progress, activity.running && meter((ok + failed + skipped) / (activity.jobs || 1)));
  drawLog(activity);
}

function drawControls({ running }) {
  const button = (label, action, attributes) =>
    h("button.small", { "data-key": label, onclick: () => (action(), draw()), ...attributes }, label);
  refill(
    controls,
    button("Output", () => (showsLog = !showsLog), { "aria-expanded": showsLog }),
    running
      ? button("Stop", () => call("stop").catch(showFailure))
      : button("Dismiss", () => (dismissed = store.activity.id)),
  );
}

function drawLog({ problems }) {
  log.hidden = !showsLog && !problems.length;
  if (log.hidden) return;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  const lines = store.events.filter((event) => event.text || event.result).slice(-SHOWN_LINES);
  fill(log, lines.map(line), problems.map(problem));
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

function line({ model, slice, text, result }) {
  const name = model && h("a", { href: link("model", model, "runs") }, joined(model, slice));
  return h(`li.${result?.status ?? ""}`, name, h("span", result ? outcome(result) : text));
}

const outcome = ({ status, error, reason, rows, seconds }) =>
  `${status}: ${error?.message ?? reason ?? `${counted(rows, "row")} in ${duration(seconds)}`}`;
