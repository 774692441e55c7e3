// Addresses, such as `#/models/load?version=2`, and the lifetime of the page on show.

let page = new AbortController();

/** End the requests, streams and timers of the page on show. */
export function beginPage() {
  page.abort();
  page = new AbortController();
  return page.signal;
}

export const pageSignal = () => page.signal;

/** Empty values are left out, and a list repeats its name. */
export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const text = new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")).toString();
  return text && `?${text}`;
}

export const address = (section, name, query) =>
  `#/${section}${name ? `/${encodeURIComponent(name)}` : ""}${queryString(query)}`;

export function currentAddress() {
  const [, section, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)(.*)/);
  return {
    section: section || "datasets",
    name: decodeURIComponent(name),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Keep a choice in the address, for reloads and links, without building the page again. */
export function remember(choices) {
  const { section, name, query } = currentAddress();
  history.replaceState(null, "", address(section, name, { ...query, ...choices }));
}

export function go(target) {
  if (target === location.hash) reload();
  else location.hash = target;
}

export const reload = () => dispatchEvent(new Event("hashchange"));

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Repeat a task while this page is on show and its tab is visible. */
export async function every(seconds, task) {
  const signal = pageSignal();
  for (await pause(seconds); !signal.aborted; await pause(seconds)) {
    if (!document.hidden) await task();
  }
}
