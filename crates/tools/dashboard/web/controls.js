// The row of controls, and the actions that they and the links' buttons stand for.

import { hasToken } from "./api.js";
import { byId, html, show } from "./dom.js";
import { MISSING, bytes, figure } from "./format.js";

const TRANSFER_SECONDS = 30;
const BUILDS = ["telescoping", "one-pass"];

/** The attributes that make an element send `action` when it is clicked. @param {Action} action */
export function sends(action) {
  return { "data-action": JSON.stringify(action) };
}

/** @param {State} state */
export function mayAct(state) {
  return state.controls !== null && hasToken();
}

/** @param {(action: Action) => void} act */
export function listen(act) {
  const value = (/** @type {string} */ id) => /** @type {HTMLSelectElement} */ (byId(id)).value;
  byId("live").addEventListener("click", ({ target }) => {
    const action = target instanceof Element && target.closest("[data-action]")?.getAttribute("data-action");
    if (action) act(JSON.parse(action));
  });
  byId("controls").addEventListener("change", ({ target }) => {
    if (target === byId("scenario")) act({ action: "scenario", id: value("scenario") });
    else act({ action: "handshake", suite: value("suite"), build: value("build") });
  });
}

/** @param {State} state */
export function showControls(state) {
  const { controls, scenario, client } = state;
  byId("controls").hidden = !controls;
  if (!controls) return;
  const { transfer, building } = controls;
  const disabled = !mayAct(state);
  /** @type {Action} */
  const download = transfer?.running ? { action: "stop_transfer" } : { action: "transfer", seconds: TRANSFER_SECONDS };
  const timing = sends({ action: "keep_building", on: !building });
  show(
    "controls",
    scenario && choice("scenario", "Scenario", scenario.choices, scenario.id, disabled),
    choice("suite", "Suite", controls.suites, client.suite, disabled),
    choice("build", "Build", BUILDS, client.build, disabled),
    html("button", { id: "timing", disabled, "aria-pressed": `${building}`, ...timing }, "Build circuits"),
    html(
      "button.primary",
      { id: "download", disabled, ...sends(download) },
      transfer?.running ? "Stop download" : `Download for ${TRANSFER_SECONDS} s`,
    ),
    disabled ? html("output", {}, "To act, open the address with the token.") : progress(transfer),
  );
}

/** @param {string} id @param {string} label @param {string[]} options @param {string | null} chosen @param {boolean} disabled */
function choice(id, label, options, chosen, disabled) {
  const shown = chosen === null ? [MISSING] : options;
  const items = shown.map((option) => html("option", { selected: option === chosen }, option));
  return html("label", {}, label, html("select", { id, disabled: disabled || chosen === null }, items));
}

/** @param {Controls["transfer"]} transfer */
function progress(transfer) {
  if (!transfer) return null;
  const { seconds, error } = transfer;
  if (error) return html("output.failed", { id: "transfer", title: error }, `Failed: ${error}`);
  const rate = html("b", {}, figure(seconds > 0 ? (transfer.bytes * 8e-6) / seconds : null, "Mbit/s"));
  return html("output", { id: "transfer" }, rate, ` · ${bytes(transfer.bytes)} in ${seconds.toFixed(0)} s`);
}
