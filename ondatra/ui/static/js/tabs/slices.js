// Slices: a calendar of what a time-partitioned model has loaded. Any slice can be run from here.

import { start, startButton } from "../actions.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { grouped } from "../format.js";
import { liveView } from "../parts/view.js";
import { on, store } from "../store.js";

const HOUR = 3_600_000;
const BLOCKS = 6;
const utc = (time, parts) => new Date(time).toLocaleString("en", { timeZone: "UTC", ...parts });

// A block is one box of the calendar: `block(now, n)` starts the nth before now's, and `slice(start, n)` is its nth slice.
const CALENDARS = {
  hour: {
    block: (now, back) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth(), now.getUTCDate() - back),
    slice: (start, index) => start + index * HOUR,
    title: (start) => utc(start, { dateStyle: "medium" }),
    label: (time) => `${new Date(time).getUTCHours()}:00`,
    length: "2026-01-15T10".length,
  },
  day: {
    block: (now, back) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back),
    slice: (start, index) => start + index * 24 * HOUR,
    title: (start) => utc(start, { month: "long", year: "numeric" }),
    label: (time) => new Date(time).getUTCDate(),
    length: "2026-01-15".length,
  },
  month: {
    block: (now, back) => Date.UTC(now.getUTCFullYear() - back),
    slice: (start, index) => new Date(start).setUTCMonth(index),
    title: (start) => utc(start, { year: "numeric" }),
    label: (time) => utc(time, { month: "short" }),
    length: "2026-01".length,
  },
  year: {
    block: (now, back) => Date.UTC((Math.floor(now.getUTCFullYear() / 10) - back) * 10),
    slice: (start, index) => Date.UTC(new Date(start).getUTCFullYear() + index),
    title: (start) => `${utc(start, { year: "numeric" })}s`,
    label: (time) => utc(time, { year: "numeric" }),
    length: "2026".length,
  },
};

export function slicesTab({ name, every }, signal) {
  const calendar = CALENDARS[every];
  const months = h(".stack");
  let [known, back] = [null, 0];
  const turn = (label, by) => h("button.small", { "data-key": label, onclick: () => ((back += by), draw()) }, label);

  function draw() {
    if (!known) return;
    const starts = Array.from({ length: BLOCKS + 1 }, (_, index) =>
      calendar.block(new Date(known.now), back + BLOCKS - 1 - index),
    );
    const blocks = starts.slice(0, -1).map((from, index) => block(name, every, known, from, starts[index + 1]));
    const hint = h("small.muted.grow", `Choose any ${every} to run it. Times are UTC.`);
    fill(
      months,
      h(".months", { onkeydown: moveAmongSlices }, blocks),
      h(".row", hint, turn("Earlier", BLOCKS), turn("Later", -BLOCKS)),
    );
    const stop = months.querySelector(".slices button:focus") ?? [...months.querySelectorAll(".slices button")].at(-1);
    if (stop) stop.tabIndex = 0;
  }

  on("activity", draw, signal);
  return liveView(signal, async () => {
    const { done, missing, failed } = await call("slices", { model: name });
    const key = (slice) => slice.slice(0, calendar.length);
    const states = Object.entries({ missing, done, failed }).flatMap(([state, slices]) =>
      slices.map((slice) => [key(slice), state]),
    );
    // Open on the newest slice that is stored: a backfill may lie years back.
    const now = known?.now ?? (done.length && !missing.length ? Date.parse(done.toSorted().at(-1)) : Date.now());
    known = { states: new Map(states), now };
    draw();
    return [tally(name, done, [...missing, ...failed].map(key).sort()), months];
  });
}

function tally(name, done, missing) {
  const count = (state, label, slices) => h("span.chip", h(`span.dot.${state}`), h("b", grouped(slices.length)), label);
  const request = { models: [name], start_date: missing[0], end_date: missing.at(-1) };
  const button = missing.length > 0 && startButton("", "Run missing slices", () => start("run", request));
  return h(".row.tally", count("done", "done", done), count("missing", "missing", missing), h("span.grow"), button);
}

function block(name, every, known, from, to) {
  const { slice, title, label, length } = CALENDARS[every];
  const cells = every === "day" ? weekdays(from) : [];
  for (let index = 0, time = from; time < to; time = slice(from, ++index)) {
    const date = new Date(time).toISOString().slice(0, length);
    const state = liveState(name, date) ?? known.states.get(date);
    const words = `${date}: ${state ?? "not loaded"}`;
    const onclick = () => start("run", { models: [name], date });
    const attributes = { title: words, "aria-label": words, "data-key": date, tabindex: -1, onclick };
    cells.push(time > Date.now() ? h("span", label(time)) : h(`button.${state ?? "quiet"}`, attributes, label(time)));
  }
  return h("section", h("h3", title(from)), h(`.slices.${every}`, cells));
}

function weekdays(first) {
  const blanks = (new Date(first).getUTCDay() + 6) % 7;
  return [..."MTWTFSS", ...Array(blanks).fill("")].map((letter) => h("span", { "aria-hidden": true }, letter));
}

function liveState(name, date) {
  for (const [label, { status }] of store.live.get(name) ?? []) {
    const [first, last = first] = (label ?? "").split("..").map((it) => it.slice(0, date.length));
    if (first <= date && date <= last) return { ok: "done", failed: "failed", running: "running" }[status];
  }
}

function moveAmongSlices(event) {
  const across = event.target.closest(".day") ? 7 : 4;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  buttons[buttons.indexOf(event.target) + step]?.focus();
}
