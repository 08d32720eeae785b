// Keeps the store current: asks what has changed, and fetches only that.

import { call } from "./api.js";
import { announce, isBusy, store } from "./store.js";

const KEPT_EVENTS = 2000;
const seen = { files: null, database: null, event: 0 };
let queue = Promise.resolve();

/** Resolves once the store has caught up. */
export const refresh = () => (queue = queue.then(beat).catch(reportError));

export async function keepCurrent() {
  if (!document.hidden || !seen.files) await refresh();
  setTimeout(keepCurrent, isBusy() ? 200 : 1000);
}

async function beat() {
  const pulse = await attempt("server", "pulse", { after: seen.event });
  if (!pulse) return;
  const isFirst = seen.files === null;
  const filesChanged = pulse.files !== seen.files;
  // What has failed is asked again: its cause may come and go between two pulses.
  if (filesChanged || store.failures.project) {
    const project = await attempt("project", "project");
    store.project = project ?? store.project;
    seen.files = pulse.files;
    if (project) {
      seen.database = null;
      announce("project");
    }
  }
  const hasEnded = follow(pulse);
  // A run that ended before the page opened may have been overtaken by others.
  if (isFirst && hasEnded) {
    store.live.clear();
    announce("activity");
  }
  const isOutdated = hasEnded || pulse.database !== seen.database || store.failures.database;
  if (isOutdated && !isBusy() && !store.failures.project) {
    // While it is held, ask something cheap: the run needs the processor.
    const isFree = !isHeld() || (await attempt("database", "sql", { query: "SELECT 1" }));
    const status = isFree && (await attempt("database", "status"));
    seen.database = pulse.database;
    if (!status) return;
    store.status = status;
    store.live.clear();
    announce("data");
  }
}

const isHeld = () => store.failures.database?.kind === "held";

async function attempt(subject, name, body) {
  try {
    const answer = await call(name, body);
    setFailure(subject, null);
    return answer;
  } catch (failure) {
    setFailure(subject, failure);
  }
}

export function setFailure(subject, failure) {
  if (store.failures[subject]?.message === failure?.message) return;
  store.failures[subject] = failure;
  announce("trouble");
}

/** Takes in the run's new events, and says whether it has just ended. */
function follow({ activity, events, event }) {
  const before = store.activity;
  const isNew = activity?.id !== before?.id;
  if (!isNew && !events.length && activity?.running === before?.running) return false;
  if (isNew) store.live.clear();
  store.activity = activity;
  store.events = [...(isNew ? [] : store.events), ...events].slice(-KEPT_EVENTS);
  seen.event = event;
  if (activity?.action === "run") events.filter((it) => it.model).forEach(track);
  announce("activity");
  return !activity?.running;
}

function track({ type, model, slice = null, rows, result }) {
  const jobs = store.live.get(model) ?? store.live.set(model, new Map()).get(model);
  if (type === "start" || type === "progress") jobs.set(slice, { status: "running", rows: rows ?? 0 });
  if (type === "result") jobs.set(slice, result);
}
