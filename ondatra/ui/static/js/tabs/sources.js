// What the panel shows of a connector and of a connection.

import { buildGraph } from "../canvas/graph.js";
import { h } from "../dom.js";
import { facts, links, prose } from "../parts/notices.js";
import { store } from "../store.js";
import { codeTab } from "./code.js";

function usedBy(id) {
  const graph = buildGraph(store.project);
  return facts([["Used by", links((graph.get(id)?.outputs ?? []).map((other) => graph.get(other)))]]);
}

export const connectorTab = (connector, signal) => [codeTab(connector, signal), usedBy(`connector:${connector.name}`)];

export const connectionTab = (name) => [
  usedBy(`connection:${name}`),
  h("p.muted", prose("Its address and credentials are set in `ondatra.yaml`, and are not shown here.")),
];
