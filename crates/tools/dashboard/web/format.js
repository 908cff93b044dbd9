// Figures as text. One that was not measured is a dash, never a zero.

export const MISSING = "–";

const SUITES = ["hybrid", "pq512", "pq768", "pq1024", "ntor", "unauth512"];

/** About three digits. @param {Figure} value @param {string} unit */
export function figure(value, unit = "") {
  if (value === null) return MISSING;
  const digits = value === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  const text = value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return unit === "" || unit === "%" ? text + unit : `${text} ${unit}`;
}

/** @param {Figure} value */
export function count(value) {
  return value === null ? MISSING : Math.round(value).toLocaleString("en");
}

/** @param {Figure} value */
export function bytes(value) {
  if (value === null) return MISSING;
  if (value < 1e3) return `${value} B`;
  const power = Math.min(Math.floor(Math.log10(value) / 3), 4);
  return figure(value / 1e3 ** power, `${" kMGT"[power]}B`);
}

/** @param {Figure} seconds */
export function duration(seconds) {
  if (seconds === null) return MISSING;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {number} number @param {string} noun */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** The greatest of those that were measured. @param {Figure[]} values */
export function most(values) {
  const known = values.filter((value) => value !== null);
  return known.length ? Math.max(...known) : null;
}

/** The class that gives a suite its colour. @param {string} suite */
export function tint(suite) {
  return SUITES.includes(suite) ? suite : "other";
}
