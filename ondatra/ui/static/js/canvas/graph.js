// The project's lineage as nodes by id, each with its `inputs` and `outputs`. An id is `type:name`.

export function buildGraph({ models, connectors, lineage }) {
  const byName = new Map(models.map((model) => [model.name, model]));
  // A connector that no model uses yet is drawn too.
  const known = [
    ...lineage.nodes,
    ...connectors.map(({ name }) => ({ id: `connector:${name}`, type: "connector", name })),
  ];
  const node = ({ type, name }) => ({
    id: `${type}:${name}`,
    type,
    name,
    inputs: [],
    outputs: [],
    model: type === "model" ? byName.get(name) : null,
  });
  const nodes = new Map(known.map((it) => [it.id, node(it)]));
  for (const edge of lineage.edges) {
    const [source, target] = [nodes.get(edge.source), nodes.get(edge.target)];
    source.outputs.push(target.id);
    target.inputs.push(source.id);
  }
  return new Map([...nodes.values()].map((it) => [it.id, it]));
}

/** A node's id, with those of all that it reads and all that reads it. */
export function lineage(nodes, id) {
  const reach = (side) => {
    const found = new Set([id]);
    for (const known of found) for (const next of nodes.get(known)[side]) found.add(next);
    return found;
  };
  return new Set([...reach("inputs"), ...reach("outputs")]);
}
