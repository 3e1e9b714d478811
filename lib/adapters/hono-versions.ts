// What older versions of Hono need.

import type { Context } from 'hono';
import { tooOld } from '../common/errors';

const PROBE = 'x-sliding-limiter-probe';

/** For each copy of Hono, the `res` property that its contexts need, or null if their own will do. */
const properties = new WeakMap<object, PropertyDescriptor | null>();

/** The headers of `fetch`'s responses and of `Response.redirect()` cannot be changed. Only trying tells. */
function changeable(response: Response): Response {
  try {
    response.headers.delete(PROBE);
    return response;
  } catch {
    return new Response(response.body, response);
  }
}

/** Hono shows no version. Newer ones carry earlier headers over to a copy of the handler's response. */
function changesResponses({ constructor: Class, req }: Context): boolean {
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
  if (!set || !changesResponses(context)) return null;
  return {
    ...own,
    set(response?: Response) {
      set.call(this, response && changeable(response));
    },
  };
}

/** Call it first. Before 4.6, a request fails if its response is immutable and a middleware has touched `res`. */
export function adaptToVersion(context: Context): void {
  let property = properties.get(context.constructor);
  if (property === undefined) {
    property = propertyFor(context);
    properties.set(context.constructor, property);
  }
  if (property) Object.defineProperty(context, 'res', property);
}
