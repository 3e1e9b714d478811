import type { Warnings } from '../common/warnings';

const ANY_OBJECT = '[object Object]';
/** Also a promise that nobody awaited. */
const NAMELESS = /^\[object \w+\]$/;

/** An id as a template string shows it. Ids come from requests, so this never throws. */
export function idText(id: unknown, warnings: Warnings): string {
  let text = ANY_OBJECT;
  try {
    text = `${id}`;
  } catch {
    // Such as `?user[toString]=1`, which joins the other objects.
  }
  if (id === undefined || id === null || NAMELESS.test(text)) {
    warnings.once(
      'SHARED_ID',
      `an id was ${text}, and all such calls share one count. Pass a string or a number.`,
    );
  }
  return text;
}
