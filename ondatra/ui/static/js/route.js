// What is open lives in the address, so that Back and bookmarks work: #/model/raw.orders/data.

export function route() {
  const [, type, name, tab] = location.hash.split("/").map(decodeURIComponent);
  return { type, name, tab, id: type && `${type}:${name}` };
}

export const link = (...parts) => `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;

export function go(...parts) {
  location.hash = link(...parts);
}
