import type { Warnings } from '../common/warnings';

const ANY_OBJECT = '[object Object]';
/** The text of a plain object, or of a promise that nobody awaited. */
const NAMELESS = /^\[object \w+\]$/;

/** An id as a template string shows it. Ids come from requests, so this never throws. */
export function idText(id: unknown, warnings: Warnings): string {
  let text = ANY_OBJECT;
  try {
    text = `${id}`;
  } catch {
    // An object with no text, as from `?user[toString]=1`, counts as any other object.
  }
  if (id === undefined || id === null || NAMELESS.test(text)) {
    warnings.once(
      'SHARED_ID',
      `an id was ${text}, and all such calls share one count. Pass a string or a number.`,
    );
  }
  return text;
}
