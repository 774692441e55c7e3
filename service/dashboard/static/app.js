// Show the page that the address names.

import { h } from "./lib/dom.js";
import { forgetKey, unlock } from "./lib/key.js";
import { beginPage, currentAddress } from "./lib/navigation.js";
import { empty, failure, linkButton } from "./lib/parts.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { trainPage } from "./pages/train.js";

// For each section, its list and the page of one item.
const PAGES = new Map([
  ["datasets", [datasetsPage, datasetPage]],
  ["train", [trainPage]],
  ["jobs", [jobsPage, jobPage]],
  ["models", [modelsPage, modelPage]],
  ["sessions", [sessionsPage, sessionPage]],
]);

const main = document.querySelector("main");

const nowhere = () =>
  empty("There is no such page", "Check the address, or start again.", linkButton("Go to the datasets", "#/datasets"));

async function build() {
  const { section, name, query } = currentAddress();
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#/${section === "train" ? "jobs" : section}` ? "page" : null;
  }
  await unlock();
  return (PAGES.get(section)?.[name ? 1 : 0] ?? nowhere)({ name, query });
}

async function show() {
  const signal = beginPage();
  main.ariaBusy = "true";
  const content = await build().catch((error) => failure(error, show));
  if (signal.aborted) return;
  const first = !main.querySelector(".page");
  main.replaceChildren(h("div", { class: "page" }, content));
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Dashboard"} · Elman`;
  scrollTo(0, 0);
  if (!first) main.focus({ preventScroll: true });
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
document.querySelector("#forget").addEventListener("click", forgetKey);
addEventListener("hashchange", show);
show();
