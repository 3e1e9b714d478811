import ipaddr from 'ipaddr.js';

const DEFAULT_IPV6_SUBNET = 56;
/** The usual forms on a dual-stack socket or behind a proxy, which need no parser. */
const DOTTED_IPV4 = /^(?:::ffff:)?(\d+\.\d+\.\d+\.\d+)(?::\d+)?$/i;
const BRACKETED = /^\[(.*)\](?::\d+)?$/;

/**
 * One key per client: without the port, IPv4-mapped addresses as IPv4, and IPv6 addresses as their
 * subnet, since one customer holds a whole one.
 */
export function addressKey(
  address: string | undefined,
  ipv6Subnet = DEFAULT_IPV6_SUBNET,
): string | undefined {
  if (!address?.includes(':')) return address;
  const bare = (BRACKETED.exec(address)?.[1] ?? address).split('%')[0];
  const dotted = DOTTED_IPV4.exec(bare);
  if (dotted) return dotted[1];
  if (!ipaddr.IPv6.isValid(bare)) return address;
  const parsed = ipaddr.IPv6.parse(bare);
  if (parsed.isIPv4MappedAddress()) return parsed.toIPv4Address().toString();
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${bare}/${ipv6Subnet}`)}/${ipv6Subnet}`;
}
