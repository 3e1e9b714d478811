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
export function namesIn(list = ''): string[] {
  const names = [];
  // `matchAll` would copy the expression for each request.
  for (let member = MEMBER.exec(list); member; member = MEMBER.exec(list)) {
    names.push(member[1].startsWith('"') ? member[1] : `"${member[1]}"`);
  }
  return names;
}

/** Clients match a usage to its policy by name, without case, so a quoted name that is taken gets a number. */
export function distinct(names: readonly string[], taken: readonly string[]): string[] {
  const used = new Set(taken.map((name) => name.toLowerCase()));
  return names.map((name) => {
    let free = name;
    for (let number = 2; used.has(free.toLowerCase()); number++) free = `${name.slice(0, -1)}-${number}"`;
    used.add(free.toLowerCase());
    return free;
  });
}
