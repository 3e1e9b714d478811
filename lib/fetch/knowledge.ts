// What the fleet has learned of one vendor from its responses, and when that lets a call go.

import { clamp } from '../common/clamp';
import type { Reading, Report } from './headers';
import {
  bucketDueAt,
  type Crowd,
  LONGEST_FLIGHT_MS,
  type Meter,
  meterOf,
  orderOf,
  slowStart,
  windowDueAt,
} from './meter';
import { type Amount, latestWins, type Note } from './notes';
import { Prices } from './prices';
import type { SharedNotes } from './shared-notes';
import type { Flight } from './traffic';

/** No response is heeded for longer. */
const LONGEST_PAUSE_MS = 3_600_000;
const [FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS] = [1000, 60_000];
const [MAX_METERS, MAX_NAME_LENGTH] = [16, 64];
/** A reset is rounded up to a second, which matters only in windows up to this long. */
const [LONGEST_FOLLOWED_WINDOW_MS, MAX_FOLLOWED_CALLS] = [60_000, 10_000];
const NEVER = Number.POSITIVE_INFINITY;

/** The names of the notes. That of `SERVED` is when the last call that the vendor served was sent. */
const [METER, PAUSE, SERVED] = ['meter:', 'pause', 'served'];

interface Pause {
  readonly endsAt: number;
  readonly backoffMs: number;
}

/** The limit is part of it, since one name may stand for a limit of each model or route. */
const nameOf = ({ name, limit }: Report) =>
  `${METER}${name.slice(0, MAX_NAME_LENGTH).replace(/[^!-~]/g, '_')}:${limit ?? ''}`;

export class Knowledge {
  readonly #notes: SharedNotes;
  readonly #startsSlowly: boolean;
  readonly #prices = new Map<string, Prices>();
  /** When this process's calls were served, for as long as they may be in a window. */
  readonly #servedAt: number[] = [];

  /** With `startsSlowly`, the first call goes alone. */
  constructor(notes: SharedNotes, startsSlowly: boolean) {
    this.#notes = notes;
    this.#startsSlowly = startsSlowly;
  }

  /** When the call may go, unless an answer comes first. It is `Infinity` if it needs one. */
  dueAt(call: Amount, crowd: Crowd, now: number): number {
    const { known } = this.#notes;
    const [pause, lastServed] = [known.get<Pause>(PAUSE, now), known.get<number>(SERVED, now)];
    const isUnsure = pause
      ? (lastServed ?? 0) < pause.endsAt
      : lastServed === undefined && this.#startsSlowly;
    const probes = call.calls + crowd.ahead.calls + crowd.inFlight(LONGEST_FLIGHT_MS).calls;
    if (isUnsure && probes > slowStart(crowd, LONGEST_FLIGHT_MS)) return NEVER;
    const times = this.#meters(now).map(({ name, value: meter }) => {
      const prices = this.#pricesOf(name);
      prices.noteFleet(meter, known.served);
      return meter.isBucket
        ? bucketDueAt(meter, prices, call, crowd)
        : windowDueAt(meter, prices, call, crowd, (...from) => this.#expiryAfter(meter, ...from));
    });
    return Math.max(pause?.endsAt ?? 0, ...times);
  }

  learn({ sentAt, weight }: Flight, status: number, reading: Reading, now: number): void {
    const [notes, until, call] = [this.#notes, now + LONGEST_PAUSE_MS, { calls: 1, weight }];
    for (const report of reading.reports) {
      const name = nameOf(report);
      const meter = meterOf(report, sentAt, now, notes.known.get(name, now));
      notes.write({ name, until, sentAt, ...orderOf(meter, now), value: meter });
      if (status < 300) this.#pricesOf(name).noteOwnCall(meter, call);
      else if (reading.isRefusal) this.#pricesOf(name).noteRefusal(meter, call);
    }
    if (reading.isRefusal) {
      this.#pause(sentAt, reading, now);
    } else if (status < 500) {
      notes.write({ name: SERVED, until, ...latestWins(sentAt), value: sentAt });
      notes.addServed(call);
      this.#follow(reading, now);
    }
    this.#forgetOldMeters(now);
  }

  /** Without those that the vendor no longer shows, such as a limit of other routes that has since been reset. */
  #meters(now: number): Note<Meter>[] {
    const { known } = this.#notes;
    const lastServed = known.get<number>(SERVED, now) ?? 0;
    const meters = known.startingWith<Meter>(METER, now);
    const current = meters.filter(({ seenAt, value }) => lastServed <= Math.max(seenAt, value.resetAt));
    return current.sort((one, other) => other.seenAt - one.seenAt).slice(0, MAX_METERS);
  }

  #forgetOldMeters(now: number): void {
    const kept = this.#meters(now);
    for (const note of this.#notes.known.startingWith<Meter>(METER, now)) {
      // A newer note of that name, which this process has yet to see, stays.
      if (!kept.includes(note))
        this.#notes.write({ ...note, until: 0, sentAt: note.seenAt, rank: Number.MAX_VALUE });
    }
    for (const name of this.#prices.keys())
      if (!kept.some((note) => note.name === name)) this.#prices.delete(name);
  }

  #pricesOf(name: string): Prices {
    if (!this.#prices.has(name)) this.#prices.set(name, new Prices());
    return this.#prices.get(name) as Prices;
  }

  #pause(sentAt: number, { retryAfterMs, reports }: Reading, now: number): void {
    const { known } = this.#notes;
    const last = known.get<Pause>(PAUSE, now);
    const isExplained = reports.some(({ remaining, reset }) => remaining === 0 && reset && reset.ms > 0);
    // Calls that were on their way together are one refusal.
    if (retryAfterMs === undefined && (isExplained || (last && sentAt < last.endsAt))) return;
    const isRepeat = last && (known.get<number>(SERVED, now) ?? 0) < last.endsAt;
    const backoffMs = isRepeat ? Math.min(2 * last.backoffMs, LONGEST_BACKOFF_MS) : FIRST_BACKOFF_MS;
    const endsAt = now + Math.ceil(clamp(retryAfterMs ?? backoffMs, 0, LONGEST_PAUSE_MS));
    const value: Pause = { endsAt, backoffMs: retryAfterMs === undefined ? backoffMs : FIRST_BACKOFF_MS / 2 };
    this.#notes.write({ name: PAUSE, until: endsAt + LONGEST_BACKOFF_MS, ...latestWins(endsAt), value });
  }

  #follow({ reports }: Reading, now: number): void {
    const windows = reports.filter(({ windowMs = NEVER }) => windowMs <= LONGEST_FOLLOWED_WINDOW_MS);
    // No more of them still count than the vendor shows as used. That drops those from before a fixed window's reset.
    const used = Math.max(0, ...windows.map(({ limit = 0, remaining }) => limit - remaining));
    this.#servedAt.push(now);
    this.#servedAt.splice(0, this.#servedAt.length - Math.min(used, MAX_FOLLOWED_CALLS));
  }

  #expiryAfter({ windowMs = NEVER }: Meter, time: number, count: number): number {
    const first = this.#servedAt.findIndex((servedAt) => servedAt + windowMs > time);
    return first < 0 ? NEVER : (this.#servedAt[first + count - 1] ?? NEVER) + windowMs;
  }
}
