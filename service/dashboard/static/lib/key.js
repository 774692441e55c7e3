// The API key: asked for when the service wants one, kept for this tab, and sent only as a header.

import { dialog, h } from "./dom.js";
import { field, form } from "./forms.js";
import { Problem, send } from "./http.js";
import { prose } from "./parts.js";

const STORED = "elman-key";

let asking = null;
let unlocking = null;

const bearer = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

export const authorization = () => bearer(sessionStorage.getItem(STORED));

const access = async (headers) => (await send("v1/access", { headers })).json();

function showKey(key) {
  const button = document.querySelector("#forget");
  button.hidden = !key;
  button.title = key ? `${key.name} (${key.scope})` : "";
  document.body.dataset.scope = key?.scope ?? "admin";
}

/** Settle the key before the first call, so that none is refused for the lack of one. */
export function unlock() {
  unlocking ??= settleKey().catch((error) => {
    unlocking = null;
    throw error;
  });
  return unlocking;
}

async function settleKey() {
  const { key_required, key } = await access(authorization());
  showKey(key);
  if (!key) sessionStorage.removeItem(STORED);
  if (key_required && !key) await askForKey();
}

export function forgetKey() {
  sessionStorage.removeItem(STORED);
  location.reload();
}

/** All the calls that are waiting for a key share one dialog. */
export function askForKey() {
  asking ??= ask().finally(() => (asking = null));
  return asking;
}

function ask() {
  return new Promise((resolve, reject) => {
    const input = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
    const submit = async () => {
      const secret = input.value.trim();
      const { key } = await access(bearer(secret));
      if (!key) throw new Problem({ detail: "That key is unknown or revoked. Check it, or make another." });
      sessionStorage.setItem(STORED, secret);
      showKey(key);
      resolve();
      box.close();
    };
    const box = dialog(
      "Enter an API key",
      h(
        "p",
        {},
        prose("This service needs a key. Make one on the server with `elman keys create NAME --scope admin`."),
      ),
      form({ label: "Continue", submit }, field("API key", input, "It is kept until you close this tab.")),
    );
    box.addEventListener("close", () => reject(new Problem({ status: 401, detail: "This page needs an API key." })));
  });
}
