// What the processes of a fleet tell each other about one vendor. `lua/notes.lua` merges notes in the same way.

/** Times are those of the board's clock, in whole milliseconds. */
export interface Note<Value = unknown> {
  /** It has no white space. */
  readonly name: string;
  readonly until: number;
  /** A note replaces the one of its name if it was sent after that was seen, or else if its rank is lower. */
  readonly sentAt: number;
  readonly seenAt: number;
  readonly rank: number;
  readonly value: Value;
}

/** A number of calls, and the sum of their weights. */
export interface Amount {
  readonly calls: number;
  readonly weight: number;
}

export const NOTHING: Amount = { calls: 0, weight: 0 };
export const plus = (one: Amount, other: Amount): Amount => ({
  calls: one.calls + other.calls,
  weight: one.weight + other.weight,
});

/** The fields of a note that every later one of its name replaces. */
export const LAST_WINS = { sentAt: 0, seenAt: 0, rank: 0 };
/** Those of a note that only one with a later `time` replaces. */
export const latestWins = (time: number) => ({ sentAt: 0, seenAt: 1, rank: -time });

export class Notes {
  /** The calls that the vendor has served. */
  served = NOTHING;
  readonly #byName = new Map<string, Note>();

  static parse(text: string): Notes {
    const [totals, ...lines] = text.split('\n').map((line) => line.split(' '));
    const notes = new Notes();
    notes.served = { calls: Number(totals[1]), weight: Number(totals[2]) };
    for (const [name, ...words] of lines) {
      const [until, seenAt, rank] = words.map(Number);
      notes.#byName.set(name, {
        name,
        until,
        sentAt: 0,
        seenAt,
        rank,
        value: JSON.parse(words.slice(3).join(' ')),
      });
    }
    return notes;
  }

  /** The script's arguments, to merge these notes into those in Redis. */
  toWords(): string[] {
    const words = [...this.#byName.values()].flatMap(({ name, until, sentAt, seenAt, rank, value }) => [
      `${sentAt}`,
      `${name} ${until} ${seenAt} ${rank} ${JSON.stringify(value)}`,
    ]);
    return [`${this.served.calls}`, `${this.served.weight}`, ...words];
  }

  write(note: Note, now: number): void {
    const old = this.#byName.get(note.name);
    if (!old || old.until <= now || note.sentAt >= old.seenAt || note.rank < old.rank)
      this.#byName.set(note.name, note);
  }

  merge(other: Notes, now: number): this {
    this.served = plus(this.served, other.served);
    for (const note of other.#byName.values()) this.write(note, now);
    return this;
  }

  /** Forgets the notes that have ended. */
  prune(now: number): this {
    for (const { name, until } of this.#byName.values()) if (until <= now) this.#byName.delete(name);
    return this;
  }

  get<Value>(name: string, now: number): Value | undefined {
    const note = this.#byName.get(name);
    return note && note.until > now ? (note.value as Value) : undefined;
  }

  startingWith<Value>(start: string, now: number): Note<Value>[] {
    return [...this.#byName.values()].filter(
      ({ name, until }) => until > now && name.startsWith(start),
    ) as Note<Value>[];
  }
}
