// Keeps the page up to date, and sends the user's actions.

import { get, post, takeToken } from "./api.js";
import { showBuilds, showThroughput } from "./charts.js";
import { showCircuits } from "./circuits.js";
import { listen, showControls } from "./controls.js";
import { byId, html, show } from "./dom.js";
import { plural } from "./format.js";
import { showRuns } from "./runs.js";
import { shores, showSky } from "./sky.js";
import { showLinks, showNodes } from "./tables.js";
import { showTopology } from "./topology.js";

const STATE_MS = 500;
const SKY_MS = 1000;

/** @type {State | undefined} */
let state;
/** @type {Place[][] | undefined} */
let coast;
let wholeEarth = false;

takeToken();
addEventListener("hashchange", takeToken);
addEventListener("resize", draw);
listen(act);
byId("show-live").addEventListener("click", () => turnTo("live"));
byId("show-runs").addEventListener("click", () => turnTo("runs"));
byId("refusal").addEventListener("click", () => (byId("refusal").hidden = true));
byId("zoom").addEventListener("click", () => {
  wholeEarth = !wholeEarth;
  byId("zoom").ariaPressed = `${wholeEarth}`;
  void refreshSky();
});
repeat(refresh, STATE_MS);
repeat(refreshSky, SKY_MS);

/** @param {() => Promise<void>} step @param {number} pause */
function repeat(step, pause) {
  void step().finally(() => setTimeout(repeat, pause, step, pause));
}

async function refresh() {
  const [latest, isFirst] = [await get("state").catch(() => undefined), !state];
  byId("offline").hidden = latest !== undefined;
  if (!latest) return show("summary", html("span.status.unknown", {}, "no contact"));
  state = latest;
  byId("show-live").hidden = state.nodes.length === 0;
  if (isFirst) turnTo(state.nodes.length ? "live" : "runs");
  else draw();
}

async function refreshSky() {
  if (!state?.scenario?.has_orbit || byId("live").hidden) return;
  coast ??= await get("coast").then(shores, () => undefined);
  const sky = await get("sky").catch(() => null);
  if (sky) showSky(sky, coast ?? [], wholeEarth);
}

/** @param {Action} action */
async function act(action) {
  const refusal = byId("refusal");
  refusal.hidden = true;
  try {
    state = await post(action);
  } catch (error) {
    refusal.textContent = `Not done: ${/** @type {Error} */ (error).message}`;
    refusal.hidden = false;
  }
  // A list that has the focus is left alone, and this one must show what is now in force.
  if (document.activeElement instanceof HTMLSelectElement) document.activeElement.blur();
  draw();
}

/** @param {"live" | "runs"} view */
function turnTo(view) {
  for (const name of ["live", "runs"]) {
    byId(name).hidden = name !== view;
    byId(`show-${name}`).ariaPressed = `${name === view}`;
  }
  if (view === "runs") void showRuns();
  draw();
}

function draw() {
  if (!state?.nodes.length) return show("summary");
  const { nodes, scenario } = state;
  show("title", html("b", {}, scenario?.id ?? state.title), scenario && html("span", { title: scenario.note }, scenario.title));
  show("summary", summary(state));
  if (byId("live").hidden) return;
  byId("sky-panel").hidden = !scenario?.has_orbit;
  showControls(state);
  showTopology(state);
  showThroughput(state.history);
  showBuilds(state.history);
  showCircuits(state.client);
  showNodes(nodes);
  showLinks(state);
}

/** The page's first line. Nodes that are up count for nothing while requests fail. @param {State} state */
function summary({ nodes, outage }) {
  const worst = worstNodes(nodes);
  if (outage === null) {
    return html(`span.status.${worst?.health ?? "up"}`, {}, worst?.text ?? `${plural(nodes.length, "node")} up`);
  }
  const down = worst?.health === "down" ? ` (${worst.text})` : "";
  return html("span.status.down", { title: outage }, html("b", {}, `Requests would fail${down}: `), outage);
}

/** The nodes in the worst health, unless all are up. @param {NetworkNode[]} nodes */
function worstNodes(nodes) {
  for (const health of ["down", "ailing", "unknown"]) {
    const names = nodes.filter((node) => node.health === health).map((node) => node.name);
    const who = names.length > 2 ? plural(names.length, "node") : names.join(" and ");
    if (names.length) return { health, text: `${who} ${health}` };
  }
  return undefined;
}
