// Makes untrusted text safe for a terminal.

/** Controls, line separators, lone surrogates, and the invisible formatting characters, bidi among them. */
const UNSAFE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Partial<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escapeOf(character: string): string {
  const units = character.split('').map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return SHORT_ESCAPES[character] ?? units.join('');
}

/** The escapes are JSON's, so that they also serve inside a JSON string. */
export function escaped(text: string): string {
  return text.replace(UNSAFE, escapeOf);
}

export function escapedLines(text: string): string {
  return text.split('\n').map(escaped).join('\n');
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;
}

/** A value for a message. */
export function quoted(text: string): string {
  return `"${escaped(shortened(text, 60))}"`;
}

export function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/[^:/\s]*:).*@/g, '$1***@').replace(/(password=)[^&\s'"]+/gi, '$1***');
}

export function grouped(number: number): string {
  return number.toLocaleString('en');
}

export function counted(number: number, noun: string): string {
  return `${grouped(number)} ${noun}${number === 1 ? '' : 's'}`;
}

/** Never rounds to 0% or 100% unless that is exact. */
export function percent(part: number, whole: number): string {
  const share = whole === 0 ? 0 : (100 * part) / whole;
  if (share > 0 && share < 0.1) return '<0.1%';
  return share > 99.9 && share < 100 ? '>99.9%' : `${Number(share.toFixed(1))}%`;
}

const UNITS: readonly [string, number][] = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];

/** In the largest unit that gives a whole number. */
export function exactSpan(ms: number): string {
  const [unit, size] = UNITS.find(([, one]) => ms % one === 0) ?? ['ms', 1];
  return `${grouped(ms / size)} ${unit}`;
}

export function roughSpan(ms: number): string {
  const [unit, size] = UNITS.find(([, one]) => ms >= 2 * one) ?? ['ms', 1];
  return `${Math.round(ms / size)} ${unit}`;
}
