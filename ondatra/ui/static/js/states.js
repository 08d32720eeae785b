// A model's state, as a class name and in words: colour is never the only sign.

import { ago, counted, joined } from "./format.js";
import { isBusy, store } from "./store.js";

export const LABELS = {
  running: "Running",
  failed: "Failed",
  broken: "Invalid",
  behind: "Slices missing",
  ok: "OK",
  new: "Not run",
  // Until the database has been read, which a run may hold.
  unknown: "Not known yet",
};

export function stateOf(model) {
  if (model.problems) return { state: "broken", note: counted(model.problems, "problem") };
  return liveState(model) ?? storedState(store.status[model.name]);
}

function liveState(model) {
  const jobs = [...(store.live.get(model.name)?.values() ?? [])];
  const some = (status) => jobs.some((job) => job.status === status);
  const rows = jobs.reduce((sum, job) => sum + job.rows, 0);
  if (some("running"))
    return isBusy() ? { state: "running", note: joined("running", rows && counted(rows, "row")) } : null;
  if (some("failed")) return { state: "failed", note: "failed" };
  return some("ok") ? { state: "ok", note: `${counted(rows, "row")} loaded` } : null;
}

function storedState(status) {
  if (!status) return { state: "unknown", note: "" };
  if (status.failed) return { state: "failed", note: `failed ${ago(status.last_run)}` };
  if (!status.last_run) return { state: "new", note: "not run" };
  if (status.missing) return { state: "behind", note: `${counted(status.missing, "slice")} missing` };
  return { state: "ok", note: status.rows == null ? ago(status.last_run) : counted(status.rows, "row") };
}
