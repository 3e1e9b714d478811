// What older versions of Hono need.

import type { Context } from 'hono';
import { tooOld } from '../common/errors';

const PROBE = 'x-sliding-limiter-probe';

/** For each copy of Hono, the `res` property that its contexts need, or null if their own will do. */
const properties = new WeakMap<object, PropertyDescriptor | null>();

/** Copies a response whose headers are immutable, as from `fetch` or a redirect. Only a write shows that. */
function mutable(response: Response): Response {
  try {
    response.headers.delete(PROBE);
    return response;
  } catch {
    return new Response(response.body, response);
  }
}

/** Probes, since Hono shows no version. Old ones add earlier headers to the handler's response, new ones to a copy. */
function mutatesResponses({ constructor: Class, req }: Context): boolean {
  const trial: Context = Reflect.construct(Class, [req.raw]);
  const response = new Response();
  trial.res.headers.set(PROBE, '1');
  trial.res = response;
  return response.headers.has(PROBE);
}

function propertyFor(context: Context): PropertyDescriptor | null {
  if (!context.req.raw) throw tooOld('hono', 3);
  const own = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(context), 'res');
  const set = own?.set;
  if (!set || !mutatesResponses(context)) return null;
  return {
    ...own,
    set(response?: Response) {
      set.call(this, response && mutable(response));
    },
  };
}

/** Call this before reading `res`. Before Hono 4.6, such a read fails a request whose response is immutable. */
export function adaptToVersion(context: Context): void {
  let property = properties.get(context.constructor);
  if (property === undefined) {
    property = propertyFor(context);
    properties.set(context.constructor, property);
  }
  if (property) Object.defineProperty(context, 'res', property);
}
