const DAY_MS = 24 * 60 * 60 * 1000;
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const MONEY = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SMALL_MONEY = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 2 });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} timestamp */
const isToday = (timestamp) => new Date(timestamp).toDateString() === new Date().toDateString();

/** @param {number} number */
export const formatCount = (number) => COMPACT.format(number);

/** The settings name no currency. An amount under a cent keeps two digits. @param {number} amount */
export const formatMoney = (amount) => (amount > 0 && amount < 0.01 ? SMALL_MONEY : MONEY).format(amount);

/** @param {number} bytes */
export function formatBytes(bytes) {
  if (bytes < 2 ** 10) return bytes === 1 ? "1 byte" : `${bytes} bytes`;
  const [unit, name] = bytes < 2 ** 20 ? [2 ** 10, "KB"] : bytes < 2 ** 30 ? [2 ** 20, "MB"] : [2 ** 30, "GB"];
  return `${(bytes / unit).toLocaleString(undefined, { maximumFractionDigits: 1 })} ${name}`;
}

/** @param {number} timestamp */
export const formatTime = (timestamp) => (isToday(timestamp) ? TIME : DAY_AND_TIME).format(timestamp);

/** @param {number} timestamp */
export function ageHeading(timestamp) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - timestamp) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days < 7 ? "Past week" : "Older";
}

/**
 * The start of a text, never cut inside a surrogate pair, which the gateway would refuse.
 * @param {string} text
 * @param {number} length
 */
export function shorten(text, length) {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\uD800-\uDBFF]$/, "")}…`;
}
