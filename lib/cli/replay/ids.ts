// Numbers for ids. A Map would take several times the memory, stop at 16 million keys, and keep alive the
// text that each key was cut from.

import { randomInt } from 'node:crypto';
import { MAX_LINES, tooLarge } from './size';

const MAX_BYTES = 500e6;
const MAX_LOAD = 0.7;
const FREE = 0;
const NUMBER_BITS = 2 ** Math.ceil(Math.log2(MAX_LINES + 1)) - 1;

function mixed(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}

export class Ids {
  count = 0;
  /** Every id's UTF-8, end to end. The system provides only the pages that are used. */
  readonly #text = Buffer.alloc(MAX_BYTES);
  readonly #words = new DataView(this.#text.buffer, this.#text.byteOffset);
  readonly #starts = new Uint32Array(MAX_LINES + 1);
  /** Random, so that whoever chooses the ids cannot make them collide. */
  readonly #seed = randomInt(2 ** 31);
  /** Open addressing. A slot's low bits are an id's number plus 1, and its high bits are hash, to skip comparisons. */
  #slots = new Int32Array(1024);

  /** Ids are numbered from 0 as they first appear. */
  numberOf(id: string): number {
    const start = this.#starts[this.count];
    if (start + 3 * id.length > MAX_BYTES) throw tooLarge(`${MAX_BYTES / 1e6} MB of different ids`);
    const end = start + this.#text.write(id, start);
    const hash = this.#hash(start, end);
    const mask = this.#slots.length - 1;
    let slot = hash & mask;
    for (; this.#slots[slot] !== FREE; slot = (slot + 1) & mask) {
      const number = (this.#slots[slot] & NUMBER_BITS) - 1;
      if (((this.#slots[slot] ^ hash) & ~NUMBER_BITS) === 0 && this.#equals(number, start, end))
        return number;
    }
    this.#slots[slot] = (hash & ~NUMBER_BITS) | ++this.count;
    this.#starts[this.count] = end;
    if (this.count > MAX_LOAD * this.#slots.length) this.#grow();
    return this.count - 1;
  }

  textOf(number: number): string {
    return this.#text.toString('utf8', this.#starts[number], this.#starts[number + 1]);
  }

  #hash(start: number, end: number): number {
    let hash = this.#seed;
    let at = start;
    for (; at + 4 <= end; at += 4) hash = mixed(hash ^ this.#words.getInt32(at, true));
    for (; at < end; at++) hash = mixed(hash ^ this.#text[at]);
    return hash;
  }

  #equals(number: number, start: number, end: number): boolean {
    const text = this.#text;
    const other = this.#starts[number];
    if (this.#starts[number + 1] - other !== end - start) return false;
    for (let offset = end - start - 1; offset >= 0; offset--) {
      if (text[other + offset] !== text[start + offset]) return false;
    }
    return true;
  }

  #grow(): void {
    const slots = new Int32Array(2 * this.#slots.length);
    const mask = slots.length - 1;
    for (let number = 0; number < this.count; number++) {
      const hash = this.#hash(this.#starts[number], this.#starts[number + 1]);
      let slot = hash & mask;
      while (slots[slot] !== FREE) slot = (slot + 1) & mask;
      slots[slot] = (hash & ~NUMBER_BITS) | (number + 1);
    }
    this.#slots = slots;
  }
}
