// The client in a list of addresses, such as X-Forwarded-For.

const IPV4 = String.raw`\d{1,3}(?:\.\d{1,3}){3}`;
/** It has a gap or many groups, which a time of day does not. */
const IPV6 = String.raw`(?=.{0,40}::|(?:\w+:){6})[\da-f:.]{2,51}(?:%\w+)?`;
const ADDRESS = new RegExp(String.raw`^(?:${IPV4}|${IPV6}|\[${IPV6}\])(?::\d+)?$`, 'i');
const PRIVATE_IPV4 = String.raw`10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])`;
const PRIVATE = new RegExp(
  String.raw`^\[?(?:(?:::ffff:)?(?:${PRIVATE_IPV4})\.|::1\b|f[cd][\da-f]{2}:|fe80:|localhost$|unix:)`,
  'i',
);
/** IIS writes a space as +, and CloudFront as %20 or \x20. The Forwarded header has for="…"; */
const BETWEEN_HOPS = /(?:[,;\s+"]|%20|\\x2[02]|\\|\bfor=)+/i;
const NO_ADDRESS = /^(?:unknown|-|)$/i;

export const isAddress = (text: string) => ADDRESS.test(text);

export const isPrivate = (address: string) => PRIVATE.test(address);

export function isAddressList(text: string): boolean {
  const hops = text.split(BETWEEN_HOPS).filter((hop) => !NO_ADDRESS.test(hop));
  return hops.length > 0 && hops.every(isAddress);
}

/**
 * The first public address, since private ones before it are inside the client's own network. If all are private,
 * it is the first. It is empty if the list has no address.
 */
export function clientIn(list: string): string {
  if (list === '') return list;
  const comma = list.indexOf(',');
  const first = comma < 0 ? list : list.slice(0, comma);
  if (isAddress(first) && (comma < 0 || !isPrivate(first))) return first;
  const addresses = list.split(BETWEEN_HOPS).filter(isAddress);
  return addresses.find((address) => !isPrivate(address)) ?? addresses[0] ?? '';
}

/** Leaves any other text as it is. */
export const clientIfList = (text: string) =>
  text.includes(',') && isAddressList(text) ? clientIn(text) : text;
