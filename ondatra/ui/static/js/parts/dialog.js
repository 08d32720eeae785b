import { byId, fill, h } from "../dom.js";
import { failure } from "./notices.js";

const dialog = byId("dialog");

export function showDialog(title, ...content) {
  fill(dialog, h(".stack", h("h2", { id: "dialog-title" }, title), content));
  dialog.showModal();
}

export const closeDialog = () => dialog.close();

export function showFailure(error) {
  showDialog(
    "That did not work",
    failure(error),
    h(".row", h("span.grow"), h("button", { onclick: closeDialog }, "Close")),
  );
}
