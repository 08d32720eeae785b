// Starting a run or a preview, and the buttons that do so.

import { call } from "./api.js";
import { h } from "./dom.js";
import { showFailure } from "./parts/dialog.js";
import { refresh } from "./pulse.js";
import { isBusy, on } from "./store.js";

export async function start(action, request = {}) {
  if (isBusy()) return;
  await call(action, request).catch(showFailure);
  await refresh();
}

/** One run at a time: such a button rests while another is under way, but keeps the focus. */
export const startButton = (selector, label, onclick, attributes = {}) =>
  h(`button.starts${selector}`, { onclick, "aria-disabled": isBusy(), ...attributes }, label);

on("activity", () => {
  for (const button of document.querySelectorAll(".starts")) button.ariaDisabled = isBusy();
});
