// The address of each view. It is all in the fragment, so the page works under any prefix.

export function currentPlace() {
  const [path, query] = location.hash.slice(2).split(/\?(.*)/s);
  const [page, job] = path.split("/");
  return { page, job: job && decoded(job), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function addressOf({ page, job, query = {} }) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const path = job ? `${page}/${encodeURIComponent(job)}` : page;
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function withQuery(place, changes) {
  return addressOf({ ...place, query: { ...place.query, ...changes } });
}

/** Returns a number that the address has, or undefined. */
export function numberIn(text) {
  return /^-?\d{1,9}$/.test(text) ? Number(text) : undefined;
}

export function frameRoute(job, layer, frame) {
  return `api/v1/jobs/${job}/layers/${encodeURIComponent(layer)}/frames/${frame}`;
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
