// A text area with line numbers and colours.

import { fill, h } from "../dom.js";

const STRING = String.raw`(?<string>"[^"]*"|'[^']*')`;
const NUMERAL = String.raw`(?<numeral>\b\d+(?:\.\d+)?\b)`;
const keywords = (words) => String.raw`(?<keyword>\b(?:${words.replaceAll(" ", "|")})\b)`;
const grammar = (flags, ...parts) => new RegExp([...parts, STRING, NUMERAL].join("|"), flags);

const GRAMMARS = {
  yaml: grammar("g", String.raw`(?<comment>(?<!\S)#.*)`, String.raw`(?<key>[\w.-]+(?=:(?:\s|$)))`),
  star: grammar("g", "(?<comment>#.*)", keywords("def return if elif else for in not and or load None True False")),
  sql: grammar(
    "gi",
    "(?<comment>--.*)",
    keywords(
      "select from where group order by having limit with as join left on using union all distinct " +
        "case when then else end and or not in is null over partition desc filter qualify",
    ),
  ),
};

/** `language` is a key of GRAMMARS. Ctrl-Enter and Ctrl-S call `onsubmit`. */
export function editor({ text, language, label, oninput, onsubmit, ...attributes }) {
  const copy = h("pre", { "aria-hidden": true });
  const area = h("textarea", { "aria-label": label, spellcheck: "false", autocapitalize: "off", ...attributes });
  const colour = () =>
    fill(
      copy,
      area.value.split("\n").map((line) => h(".line", tokens(line, GRAMMARS[language]))),
    );
  area.value = text;
  area.oninput = () => (colour(), oninput(area.value));
  area.onkeydown = (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    onsubmit();
  };
  colour();
  const element = h(".editor", h("div", copy, area));
  element.markLines = (lines) =>
    [...copy.children].forEach((it, index) => it.classList.toggle("wrong", lines.includes(index + 1)));
  return element;
}

function tokens(line, pattern) {
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(pattern)) {
    const [kind] = Object.entries(match.groups).find(([, text]) => text !== undefined);
    parts.push(line.slice(end, match.index), h(`span.${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, line.slice(end)];
}
