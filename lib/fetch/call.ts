// A call's arguments, as the limits need to see them. The real `fetch` gets them untouched.

type Input = Parameters<typeof fetch>[0];

const CHARACTERS_PER_TOKEN = 4;
const MOST_OUTPUT = /"max_(?:completion_|output_)?tokens"\s*:\s*(\d{1,9})/;

const isOneShot = (body: unknown) =>
  typeof body === 'object' && body !== null && (Symbol.asyncIterator in body || 'getReader' in body);

export class Call {
  readonly url: URL;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  /** It may be another library's class. */
  readonly #request: Request | undefined;
  readonly #init: RequestInit;

  constructor(input: Input, init: RequestInit | undefined) {
    const request = typeof input === 'object' && input !== null && 'headers' in input ? input : undefined;
    this.#request = request;
    this.#init = init ?? {};
    this.url = new URL(request?.url ?? `${input}`);
    this.headers = new Headers(init?.headers ?? request?.headers);
    this.signal = (init?.signal === undefined ? request?.signal : init.signal) ?? undefined;
  }

  /** A guess at the tokens that an LLM vendor counts for it, and at least 1. */
  get weight(): number {
    const { body } = this.#init;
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
