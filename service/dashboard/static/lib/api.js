// Calls to the public API. Paths are relative, so the dashboard also works under a proxy's prefix.

import { h } from "./dom.js";
import { send } from "./http.js";
import { askForKey, authorization } from "./key.js";
import { pageSignal, queryString } from "./navigation.js";

/** A template tag that escapes names: path`sessions/${id}/history`. */
export const path = (parts, ...names) => String.raw({ raw: parts }, ...names.map(encodeURIComponent));

export async function request(method, target, { query, json, file, signal, extra } = {}) {
  const type = json ? "application/json" : file && "application/octet-stream";
  const body = json ? JSON.stringify(json) : file;
  for (;;) {
    const headers = { ...authorization(), ...extra, ...(type && { "Content-Type": type }) };
    try {
      return await send(`v1/${target}${queryString(query)}`, { method, headers, body, signal });
    } catch (error) {
      if (error.status !== 401) throw error;
      await askForKey();
    }
  }
}

export async function call(method, target, options) {
  const response = await request(method, target, options);
  return response.status === 204 ? null : response.json();
}

// Reads end with their page. Changes are left to finish.
export const get = (target, query) => call("GET", target, { query, signal: pageSignal() });
export const compute = (target, json) => call("POST", target, { json, signal: pageSignal() });

/** The names of all datasets or all models. */
export const names = async (kind) => (await get(kind, { limit: 10_000 })).items.map((item) => item.name);

/** Save a reply as a file. A plain link could not carry the key. */
export async function download(filename, method, target, options) {
  const href = URL.createObjectURL(await (await request(method, target, options)).blob());
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
