// A call's arguments, as they were when it was made, and what the limits need to see of them.

export type Arguments = Parameters<typeof fetch>;

const CHARACTERS_PER_TOKEN = 4;
const MOST_OUTPUT = /"max_(?:completion_|output_)?tokens"\s*:\s*(\d{1,9})/;

const isOneShot = (body: unknown) =>
  typeof body === 'object' && body !== null && (Symbol.asyncIterator in body || 'getReader' in body);

function frozenHeaders(headers: HeadersInit): HeadersInit {
  if (Array.isArray(headers)) return headers.map(([name, value]) => [name, value]);
  return Symbol.iterator in headers ? new Headers(headers) : { ...headers };
}

function frozenBody(body: BodyInit): BodyInit {
  if (body instanceof URLSearchParams) return new URLSearchParams(body);
  if (ArrayBuffer.isView(body))
    return Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength));
  if (body instanceof ArrayBuffer) return body.slice(0);
  if (!(body instanceof FormData)) return body;
  const form = new FormData();
  for (const [name, value] of body) form.append(name, value);
  return form;
}

export class Call {
  /** For the real `fetch`. That reads its arguments at once, so a caller may change them for its next call. */
  readonly arguments: Arguments;
  readonly url: URL;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  /** It may be another library's class. */
  readonly #request: Request | undefined;
  readonly #init: RequestInit;

  constructor(...[input, given]: Arguments) {
    const request = typeof input === 'object' && input !== null && 'headers' in input ? input : undefined;
    const init = { ...given };
    const headers = init.headers ?? request?.headers;
    if (headers) init.headers = frozenHeaders(headers);
    if (init.body) init.body = frozenBody(init.body);
    this.arguments = [input instanceof URL ? new URL(input) : input, init];
    this.#request = request;
    this.#init = init;
    this.url = new URL(request?.url ?? `${input}`);
    this.headers = new Headers(headers);
    this.signal = (init.signal === undefined ? request?.signal : init.signal) ?? undefined;
  }

  /** A guess at the tokens that an LLM vendor counts for it, and at least 1. */
  async weight(): Promise<number> {
    const hasJson = this.#request?.body && this.headers.get('content-type')?.includes('json');
    const body = this.#init.body ?? (hasJson ? await this.copy().text() : undefined);
    const sized = body as { byteLength?: number; size?: number } | undefined;
    const bytes = typeof body === 'string' ? body.length : (sized?.byteLength ?? sized?.size ?? 0);
    const output = typeof body === 'string' ? Number(MOST_OUTPUT.exec(body)?.[1] ?? 0) : 0;
    return Math.max(1, Math.ceil(bytes / CHARACTERS_PER_TOKEN) + output);
  }

  /** For one of the user's functions, which may read its body. A stream in `init` can be read only once, and is left out. */
  copy(): Request {
    const { method = this.#request?.method ?? 'GET', body: given } = this.#init;
    const body = isOneShot(given) ? null : (given ?? this.#request?.clone().body ?? null);
    const init = { method, headers: this.headers, body, duplex: 'half' };
    return new Request(this.url, init);
  }
}
