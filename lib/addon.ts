// Finds and loads the native binary. `src/node/` has its exports.

import { createRequire } from 'node:module';
import { join } from 'node:path';
import { messageOf, RateLimiterError } from './common/errors';

export type NativeTarget = { readonly brand: 'target' };
export type Session = { readonly brand: 'session' };

/** `src/node/report.rs` makes these arguments, and says which of them each event has. */
export type Listener = (
  event: number,
  batch: number,
  count: number,
  bytes?: ArrayBuffer,
  text?: string,
) => void;

/** Runs a task of `src/protocol/`. Its result is a count of numbers, those numbers, and bytes. */
export type RunCodec = (
  task: number,
  numbers: Float64Array,
  numberCount: number,
  bytes: Uint8Array,
  byteCount: number,
) => ArrayBuffer;

export interface Addon {
  openMemory(
    rule: number,
    longestMs: number,
    maxKeys: number,
    shared: Float64Array,
  ): [run: () => void, owner: unknown];
  readonly runCodec: RunCodec;
  /** Takes a `Target` of `lib/transport/target.ts`. */
  readTarget(target: object): NativeTarget;
  /** The outcomes of calls are written to `outcomes`, which must last as long as the listener. */
  startSession(
    target: NativeTarget,
    timeoutMs: number,
    listener: Listener,
    outcomes: Float64Array,
    resource: { hasRef(): boolean },
    hasLibuv: boolean,
  ): Session;
  /** Copies the commands, and returns how many they are. */
  sendCommands(
    session: Session,
    batch: number,
    commands: Uint8Array,
    maxWaitMs: number,
    slot?: number,
    isUrgent?: boolean,
  ): number;
  /** Takes the codec's input. */
  sendCalls(
    session: Session,
    batch: number,
    numbers: Float64Array,
    numberCount: number,
    bytes: Uint8Array,
    byteCount: number,
    maxWaitMs: number,
    isUrgent: boolean,
  ): void;
  reconnect(session: Session, server: string, cause: string): void;
  /** Tries once to replace the connections that Redis closed while they were unused. */
  reopen(session: Session): void;
  provideLogin(session: Session, username: string | undefined, password: string): void;
  refuseLogin(session: Session, cause: string): void;
  hold(session: Session, held: boolean): void;
  stopSession(session: Session): void;
}

const PLATFORM = `${process.platform}-${process.arch}`;
/** Trying both of Linux's C libraries is quicker than asking which one this is. Windows runs either build. */
const SUFFIXES: Partial<Record<string, string[]>> = { linux: ['-gnu', '-musl'], win32: ['-msvc', '-gnu'] };

function load(): Addon | RateLimiterError {
  const complaints = new Set<string>();
  for (const suffix of SUFFIXES[process.platform] ?? ['']) {
    try {
      // File tracers (Next.js, Vercel) read this path as a pattern, and copy the files that match.
      const file = join(__dirname, `../native/sliding-limiter.${PLATFORM}${suffix}.node`);
      // Bundlers leave a require of this kind alone, rather than choke on the binary.
      return createRequire(file)(file);
    } catch (error) {
      complaints.add(messageOf(error).split('\n')[0]);
    }
  }
  return new RateLimiterError(
    'ENGINE_UNAVAILABLE',
    `Connecting to Redis needs the native binary, which did not load on ${PLATFORM}: ${[...complaints].join('; ')}. ` +
      "Pass the app's own ioredis, iovalkey or node-redis client as the `redis` option, which needs no binary. " +
      "Or mark 'sliding-limiter' as external if the app is bundled, or install it from its git URL, " +
      "which builds the binary with Rust, or set store: 'memory' for limits per process.",
  );
}

let loaded: Addon | RateLimiterError | undefined;

/** The addon, or why there is none. */
export function loadAddon(): Addon | RateLimiterError {
  loaded ??= load();
  return loaded;
}
