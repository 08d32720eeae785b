// Numbers, times and types in words.

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export const grouped = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** For a mean or a chart's point. Only fractions are cut short, and a number too wide for a browser says so. */
export function rounded(number) {
  if (Math.abs(number) > Number.MAX_SAFE_INTEGER) return `≈ ${number.toExponential(5)}`;
  const digits = Math.abs(number) < 1 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 3 };
  return number.toLocaleString("en", digits);
}

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? `${counted(Math.floor(seconds / unit[1]), unit[0])} ago` : "just now";
}

export const isNumber = (type) => /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/.test(type);
export const isTime = (type) => /^(DATE|TIMESTAMP[A-Z_ ]*)$/.test(type);
