// The throttler's guard passes a storage only a hash and numbers, and loses settings of 0 and hang-ups on the way.
// It has no hook for those, so this wraps `handleRequest` of the guards that use our storage.

import type { ThrottlerRequest } from '@nestjs/throttler';
import { tooOld } from '../common/errors';
import { hasHungUp, type NodeRequest } from '../http/connection';

type Context = ThrottlerRequest['context'];

/** The guard's protected members. */
interface Guard {
  readonly storageService: unknown;
  readonly reflector: { getAllAndOverride(key: string, targets: unknown[]): unknown };
  onModuleInit?(): Promise<void>;
  handleRequest(request: ThrottlerRequest): Promise<boolean>;
  getRequestResponse(context: Context): { req?: NodeRequest };
}

/** The metadata keys of `@Throttle`'s settings. The throttler's name is appended to each. */
const METADATA = [
  ['limit', 'THROTTLER:LIMIT'],
  ['ttl', 'THROTTLER:TTL'],
  ['blockDuration', 'THROTTLER:BLOCK_DURATION'],
] as const;

const storages = new WeakSet<object>();
let isInitPatched = false;

export const oldThrottler = () => tooOld('@nestjs/throttler', 6);

/** Up to 6.7.0 the guard treats a setting of 0 as missing and passes a default. This puts the 0 back. */
function withZeros({ reflector }: Guard, request: ThrottlerRequest): ThrottlerRequest {
  const { context, throttler } = request;
  const targets = [context.getHandler(), context.getClass()];
  const restored = { ...request };
  for (const [setting, key] of METADATA) {
    // The module's own limit and ttl have no default, and so arrive as they are.
    const inModule = setting === 'blockDuration' ? throttler.blockDuration : undefined;
    if ((reflector.getAllAndOverride(key + throttler.name, targets) ?? inModule) === 0) restored[setting] = 0;
  }
  return restored;
}

function httpRequest(guard: Guard, context: Context): NodeRequest | undefined {
  try {
    return guard.getRequestResponse(context).req;
  } catch {
    // A subclass may handle other kinds of context without ever asking for this.
    return undefined;
  }
}

function patch(guard: Guard): void {
  const handle = guard.handleRequest.bind(guard);
  // `toNumber` came in 6.7.1, with the fix for zeros.
  const keepsZeros = 'toNumber' in guard;

  /** Refuses a client that hung up before its address was read. A count shared by such clients would be extra quota. */
  async function handleIfKnown(request: ThrottlerRequest, req: object): Promise<boolean> {
    const tracker = await request.getTracker(req, request.context);
    if (tracker === undefined || tracker === null) return false;
    return handle({ ...request, getTracker: () => tracker });
  }

  guard.handleRequest = (given) => {
    const request = keepsZeros ? given : withZeros(guard, given);
    const req = httpRequest(guard, request.context);
    return req && hasHungUp(req.socket) ? handleIfKnown(request, req) : handle(request);
  };
}

function guardPrototype(): Guard | undefined {
  try {
    return require('@nestjs/throttler').ThrottlerGuard.prototype;
  } catch {
    // A storage also serves a fork of that package, or a guard of the app's own.
    return undefined;
  }
}

/** Patches each guard that uses the storage, when that guard starts. Other guards stay as they are. */
export function patchGuardsOf(storage: object): void {
  storages.add(storage);
  if (isInitPatched) return;
  isInitPatched = true;
  const prototype = guardPrototype();
  const start = prototype?.onModuleInit;
  if (!start) return;
  // Version 5 takes the settings one by one.
  const isOld = prototype.handleRequest.length > 1;
  prototype.onModuleInit = function (this: Guard) {
    if (storages.has(this.storageService as object)) {
      if (isOld) throw oldThrottler();
      patch(this);
    }
    return start.call(this);
  };
}
