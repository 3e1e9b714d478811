import ipaddr from 'ipaddr.js';

const DEFAULT_IPV6_SUBNET = 56;
/** The usual forms on a dual-stack socket or behind a proxy, which need no parser. */
const DOTTED_IPV4 = /^(?:::ffff:)?(\d+\.\d+\.\d+\.\d+)(?::\d+)?$/i;
const BRACKETED = /^\[(.*)\](?::\d+)?$/;
const PORT = /:\d+$/;

const dotted = (high: number, low: number) => `${high >> 8}.${high & 0xff}.${low >> 8}.${low & 0xff}`;

function parseIpv6(text: string): ipaddr.IPv6 | undefined {
  try {
    return ipaddr.IPv6.parse(text);
  } catch {
    return undefined;
  }
}

/** The client behind an IPv4 translator or tunnel. An IPv6 subnet would not tell such clients apart. */
function ipv4Client(address: ipaddr.IPv6): string | undefined {
  const { parts } = address;
  const isNat64 = parts[0] === 0x64 && parts[1] === 0xff9b;
  // A network's own NAT64 prefix has any length, so the IPv4 address has no fixed place in it.
  if (isNat64 && parts[2] === 1) return address.toString();
  switch (address.range()) {
    case 'ipv4Mapped':
    case 'rfc6052':
    case 'rfc6145':
      return dotted(parts[6], parts[7]);
    case '6to4':
      return dotted(parts[1], parts[2]);
    case 'teredo':
      return dotted(parts[6] ^ 0xffff, parts[7] ^ 0xffff);
    default:
      return undefined;
  }
}

/** The library can do this only from text, and parsing that again would double the time. */
function subnetOf({ parts }: ipaddr.IPv6, length: number): string {
  const hostBitsOf = (index: number) => Math.min(16, Math.max(0, 16 * (index + 1) - length));
  const network = parts.map((part, index) => (part >> hostBitsOf(index)) << hostBitsOf(index));
  return `${new ipaddr.IPv6(network)}/${length}`;
}

/**
 * One key per client, without the port. An IPv6 address becomes its subnet, since one customer holds a whole
 * subnet. An IPv6 address that stands for an IPv4 one becomes that IPv4 address.
 */
export function addressKey(
  address: string | undefined,
  ipv6Subnet = DEFAULT_IPV6_SUBNET,
): string | undefined {
  if (!address?.includes(':')) return address;
  const bare = (BRACKETED.exec(address)?.[1] ?? address).split('%')[0];
  const ipv4 = DOTTED_IPV4.exec(bare);
  if (ipv4) return ipv4[1];
  // Some proxies add the port with no brackets.
  const parsed = parseIpv6(bare) ?? parseIpv6(bare.replace(PORT, ''));
  if (!parsed) return address;
  return ipv4Client(parsed) ?? subnetOf(parsed, ipv6Subnet);
}
