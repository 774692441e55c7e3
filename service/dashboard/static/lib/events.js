// Server-sent events through fetch, since EventSource cannot send a key.

import { request } from "./api.js";
import { Problem } from "./http.js";
import { pageSignal, pause } from "./navigation.js";

const RETRY_SECONDS = 2;

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, name] = ["", ""];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    // The API sends each event's data as one line of JSON, after its name.
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      if (line.startsWith("data:")) yield [name, JSON.parse(line.slice(5))];
    }
  }
}

/**
 * Call `on[name](data)` for each event until `done()` or the page ends. A broken stream is opened again from its
 * start, or from the event `after`, once `on.broken()` has run.
 * A refusal that waiting cannot cure goes to `on.refused(problem)`.
 */
export async function follow(target, { query, after, on, done = () => false }) {
  const page = pageSignal();
  const extra = after === undefined ? {} : { "Last-Event-ID": after };
  while (!page.aborted) {
    // A browser allows six connections to a host, so a hidden tab gives its own up.
    if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    const hiding = new AbortController();
    const signal = AbortSignal.any([page, hiding.signal]);
    addEventListener("visibilitychange", () => hiding.abort(), { signal });
    try {
      for await (const [name, data] of events(await request("GET", target, { query, signal, extra }))) {
        if (name === "problem") throw new Problem(data);
        await on[name]?.(data);
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500 && error.status !== 429) return on.refused(error);
    }
    if (signal.aborted) continue;
    hiding.abort();
    if (done()) return;
    on.broken();
    await pause(RETRY_SECONDS);
  }
}
