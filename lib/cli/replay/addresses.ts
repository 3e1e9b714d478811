import { detached, RecentMap } from '../../common/recent';
import { addressKey } from '../../http/address';

const RECENT_ADDRESSES = 50_000;
const MAY_NEED_KEY = /^(?:\[?[\da-f]{0,4}:[\da-f]{0,4}:|\d+\.\d+\.\d+\.\d+:)/i;
/** Eight groups, or the first four and a gap. */
const FIRST_64_BITS = /^((?:[\da-f]{1,4}:){4})(?:(?:[\da-f]{1,4}:){3}[\da-f]{1,4}|:[\da-f]{0,4})$/i;

/** A cached `addressKey`, since parsing IPv6 takes longer than the rest of a line. */
export function cachedAddressKey(ipv6Subnet: number | undefined): (id: string) => string {
  const keys = new RecentMap<string>(RECENT_ADDRESSES);
  const keyOf = (address: string) => {
    let key = keys.get(address);
    if (key === undefined) {
      key = detached(addressKey(address, ipv6Subnet) ?? address);
      keys.set(address, key);
    }
    return key;
  };
  const ignoresLast64Bits = ipv6Subnet === undefined || ipv6Subnet <= 64;
  return (id) => {
    if (!id.includes(':') || !MAY_NEED_KEY.test(id)) return id;
    // Cache by network, unless it starts with 0 or its key is no subnet. The last bits may then be an IPv4 client.
    const network = ignoresLast64Bits && !id.startsWith('0') ? FIRST_64_BITS.exec(id)?.[1] : undefined;
    const subnet = network && keyOf(`${network}:`);
    return subnet?.includes('/') ? subnet : keyOf(id);
  };
}
