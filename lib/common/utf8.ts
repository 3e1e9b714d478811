// UTF-8. Jest's jsdom has neither TextEncoder nor TextDecoder, and a browser has no Buffer.

const encoder = globalThis.TextEncoder && new TextEncoder();
/** Keeps a leading byte order mark, which may be part of an id. */
const decoder = globalThis.TextDecoder && new TextDecoder('utf-8', { ignoreBOM: true });

export function toUtf8(text: string): Uint8Array {
  return encoder ? encoder.encode(text) : Buffer.from(text);
}

export function fromUtf8(bytes: ArrayBufferView): string {
  if (decoder) return decoder.decode(bytes);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString();
}
