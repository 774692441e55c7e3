// How a model does on the readings that its sessions take.

import { get, path } from "../../lib/api.js";
import { every } from "../../lib/navigation.js";
import { later } from "../../lib/parts.js";
import { liveStats } from "../scores.js";
import { sessionList } from "../sessions.js";

export function liveTab({ model }) {
  const sessions = sessionList({ model: model.name, sort: model.task === "forecast" ? "error" : "id" });
  if (model.task !== "forecast") return sessions;
  const scores = later(async () => liveStats(await get(path`models/${model.name}/scores`)));
  every(5, scores.load);
  return [scores, sessions];
}
