// Code: a file's text. A model's can be edited; it is checked before it is saved.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { editor } from "../parts/editor.js";
import { failure, problem, prose } from "../parts/notices.js";
import { view } from "../parts/view.js";
import { refresh } from "../pulse.js";
import { on, store } from "../store.js";

// Unsaved edits outlive their tab: {text, version} by file.
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export function codeTab({ file }, signal) {
  let version = null;
  const open = async () => {
    const stored = await call("file", { path: file });
    version = stored.version;
    return editing(file, stored, tab.reload, (saved) => (version = saved));
  };
  const tab = view(open);
  const followDisk = async () => {
    const stored = await call("file", { path: file }).catch(() => null);
    if (!drafts.has(file) && stored?.version !== version) tab.reload();
  };
  on("project", followDisk, signal);
  return tab;
}

function editing(file, stored, reload, onSaved) {
  const [note, outcome] = [h("small.muted", { role: "status" }), h(".stack")];
  const saveButton = h("button.primary", { onclick: save }, "Save");
  const discardButton = h("button", { onclick: () => (drafts.delete(file), reload()) }, "Discard");
  const language = { star: "star", sql: "sql" }[file.split(".").at(-1).toLowerCase()] ?? "yaml";
  const text = drafts.get(file)?.text ?? stored.concealed;
  const area = editor({ text, language, label: file, readonly: !stored.writable, oninput: edit, onsubmit: save });

  function edit(text) {
    if (text === stored.concealed) drafts.delete(file);
    else drafts.set(file, { text, version: drafts.get(file)?.version ?? stored.version });
    showState();
  }

  function showState(settled = stored.writable ? "" : "Read-only") {
    saveButton.disabled = discardButton.disabled = !drafts.has(file);
    note.textContent = drafts.has(file) ? "Not saved" : settled;
  }

  function showProblems(problems, content = problems.map(problem)) {
    area.markLines(problems.filter((it) => it.file === file).map((it) => it.line));
    fill(outcome, content);
  }

  async function save() {
    const draft = drafts.get(file);
    if (!draft) return;
    try {
      const { version } = await call("save", { path: file, ...draft });
      stored = { ...stored, concealed: draft.text, version };
      onSaved(version);
      // What was typed meanwhile is a new draft, on top of this version.
      const latest = drafts.get(file)?.text ?? draft.text;
      drafts.delete(file);
      edit(latest);
      showProblems([]);
      await refresh();
      showState("Checked and saved");
    } catch (error) {
      showProblems(error.problems, failure(error));
    }
  }

  showState();
  const broken = store.project.models.find((model) => model.file === file && model.problems);
  if (broken)
    call("schema", { model: broken.name }).then(
      ({ problems }) => showProblems(problems),
      () => {},
    );
  const hidden =
    stored.hidden && h("small.muted", prose("`‹hidden …›` stands for a secret. It stays in the file as it is."));
  return [h(".row", h("code.grow", file), note, stored.writable && [discardButton, saveButton]), area, hidden, outcome];
}
