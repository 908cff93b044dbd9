// Talks to the pqntor that served this page.

const PATIENCE_MS = 5000;

/** Moves the token out of the address bar, where it could be seen or bookmarked. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

export function hasToken() {
  return sessionStorage.getItem("token") !== null;
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name @returns {Promise<Answers[Name]>}
 */
export function get(name) {
  return request(name, { signal: name === "state" ? AbortSignal.timeout(PATIENCE_MS) : null });
}

/** @param {Action} action @returns {Promise<State>} */
export function post(action) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  return request("action", { method: "POST", headers, body: JSON.stringify(action) });
}

/** @typedef {{state: State, sky: Sky | null, coast: Place[], runs: Run[] | null}} Answers */

/** @param {string} name @param {RequestInit} options */
async function request(name, options) {
  const response = await fetch(`api/${name}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
