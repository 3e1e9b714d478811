// The names in the RateLimit and RateLimit-Policy lists, which are structured-field strings or tokens.

const STRING = /"(?:[^"\\]|\\.)*"/.source;
const TOKEN = /[A-Za-z*][\w!#$%&'*+.^`|~:/-]*/.source;
/** Draft 7's `limit=10` starts with a token too, but goes on with `=`. */
const LIST_START = new RegExp(`^\\s*(?:"|${TOKEN}\\s*(?:[;,]|$))`);
/** A name and its parameters, whose strings may hold commas. */
const MEMBER = new RegExp(`(${STRING}|${TOKEN})(?:${STRING}|[^,"])*`, 'g');

/** A structured-field string, which holds only printable ASCII. */
export function quoted(name: string): string {
  const ascii = name.toWellFormed().replace(/[^ -~]+/g, encodeURIComponent);
  return `"${ascii.replace(/["\\]/g, '\\$&')}"`;
}

export function isNamedList(value: string): boolean {
  return LIST_START.test(value);
}

/** A list's names, each quoted. */
function namesIn(list: string): string[] {
  return Array.from(list.matchAll(MEMBER), ([, name]) => (name.startsWith('"') ? name : `"${name}"`));
}

/** Numbers each quoted name that is taken. Clients match a usage to its policy by name, ignoring case. */
export function distinct(names: readonly string[], taken: readonly string[]): string[] {
  const used = new Set(taken.map((name) => name.toLowerCase()));
  return names.map((name) => {
    let free = name;
    for (let number = 2; used.has(free.toLowerCase()); number++) free = `${name.slice(0, -1)}-${number}"`;
    used.add(free.toLowerCase());
    return free;
  });
}

/** Takes names that differ from each other, and makes them differ from those in the earlier headers too. */
export function distinctFrom(names: readonly string[], policies = '', usages = ''): readonly string[] {
  const earlier = `${policies},${usages}`.toLowerCase();
  // Stacked limiters come here for each request, and seldom need the lists parsed.
  const mayClash = names.some((name) => earlier.includes(name.slice(1, -1).toLowerCase()));
  return mayClash ? distinct(names, namesIn(earlier)) : names;
}
