// The default key, and the warnings about settings under which it does not tell clients apart.

import { wholeNumber } from '../common/input';
import type { Warnings } from '../common/warnings';
import { addressKey } from './address';

/** The part of Node's request from which a framework works out the address. */
export interface Origin {
  readonly headers: { readonly 'x-forwarded-for': string };
  readonly socket: { readonly remoteAddress: string };
}

/** How a framework says who sent a request. */
export interface AddressAccess<Request> {
  address(request: Request): string | undefined;
  hasHungUp(request: Request): boolean;
  /** Whether the request has an X-Forwarded-For. */
  isForwarded(request: Request): boolean;
  /** Whether `address` ignores X-Forwarded-For. */
  ignoresProxy(request: Request, address: string | undefined): boolean;
  /** The address that the request would have, had it come from `origin`. Needs a proxy setting. */
  addressFrom?(request: Request, origin: Origin): string | undefined;
  /** The end of a warning, which says how to trust the right proxies. */
  readonly proxyAdvice: string;
}

/** Both addresses are reserved for documentation, so no app lists them as trusted. */
const [FORGED, UNTRUSTED] = ['198.51.100.1', '203.0.113.1'];
/** More hops than any real chain of proxies has. */
const FORGED_ORIGIN: Origin = {
  headers: { 'x-forwarded-for': FORGED + `, ${UNTRUSTED}`.repeat(9) },
  socket: { remoteAddress: UNTRUSTED },
};

export class ClientKeys<Request> {
  readonly #access: AddressAccess<Request>;
  readonly #warnings: Warnings;
  readonly #ipv6Subnet: number | undefined;
  #isTrustChecked = false;

  constructor(ipv6Subnet: unknown, access: AddressAccess<Request>, warnings: Warnings) {
    this.#access = access;
    this.#warnings = warnings;
    this.#ipv6Subnet = ipv6Subnet === undefined ? undefined : wholeNumber('ipv6Subnet', ipv6Subnet, 1, 128);
  }

  /** Returns nothing if the client has hung up and its address is no longer known. */
  of(request: Request): string | undefined {
    const access = this.#access;
    const address = access.address(request);
    if (!address && access.hasHungUp(request)) return undefined;
    if (access.isForwarded(request)) this.#checkProxy(request, address);
    if (address) return addressKey(address, this.#ipv6Subnet);
    this.#warnings.once(
      'SHARED_ID',
      'a request has no client address, as on a Unix socket, and all such requests share one count. Pass a `key` that tells clients apart.',
    );
    return String(address);
  }

  #checkProxy(request: Request, address: string | undefined): void {
    const { proxyAdvice } = this.#access;
    if (this.#access.ignoresProxy(request, address)) {
      this.#warnings.once(
        'FORWARDED_FOR',
        `a request has X-Forwarded-For, which is ignored, so clients behind a proxy share its count. If there is a proxy, ${proxyAdvice}`,
      );
    } else if (!this.#isTrustChecked) {
      this.#isTrustChecked = true;
      if (!this.#believesForgery(request)) return;
      this.#warnings.once(
        'TRUST_PROXY',
        `X-Forwarded-For is believed whoever sends it, so a client gets a new count with each address that it makes up. Unless your proxy replaces that header, ${proxyAdvice}`,
      );
    }
  }

  /** Tries a forged request, since Fastify hides its proxy setting and either framework's may be a function. */
  #believesForgery(request: Request): boolean {
    try {
      return this.#access.addressFrom?.(request, FORGED_ORIGIN) === FORGED;
    } catch {
      // The app's own trust function threw on the unknown address.
      return false;
    }
  }
}
