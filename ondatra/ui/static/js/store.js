// What the page knows. Topics: `project` (files), `data` (database), `activity` (a run) and `trouble`.

const topics = new EventTarget();

export const store = {
  project: { models: [], connectors: [], lineage: { nodes: [], edges: [] } },
  // By model name.
  status: {},
  // The latest run or preview that this server started, and what it has said of each model and slice.
  activity: null,
  events: [],
  live: new Map(),
  // Why the project or the database cannot be read just now.
  failures: { server: null, project: null, database: null },
};

export const announce = (topic) => topics.dispatchEvent(new Event(topic));

export function on(names, listener, signal) {
  for (const name of names.split(" ")) topics.addEventListener(name, () => listener(), { signal });
}

export const isBusy = () => Boolean(store.activity?.running);
export const modelNamed = (name) => store.project.models.find((model) => model.name === name);
