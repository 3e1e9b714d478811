// CSV for a spreadsheet, which runs a cell that starts like a formula and turns 007 into 7.

import { unparse } from 'papaparse';
import { escaped } from './text';

const MONTH =
  'jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|nov(ember)?|dec(ember)?';
/** What starts with a letter stays text, unless it reads as a truth value or a date. */
const STAYS_TEXT = new RegExp(`^(?!(true|false|(${MONTH})[^\\p{L}]*\\d)\\s*$)\\p{L}`, 'iu');

/** An apostrophe marks a cell as text. One also follows a semicolon, at which some countries' spreadsheets cut a line. */
export function asText(value: string): string {
  const text = escaped(value).replace(/;(?=[\s"']*[=+@-])/g, ";'");
  return STAYS_TEXT.test(text) ? text : `'${text}`;
}

export function csv(fields: string[], data: unknown[][]): string {
  const text = `${unparse([fields, ...data])}\r\n`;
  // Without the byte order mark, Excel reads a file in the system's own code page.
  return /\P{ASCII}/u.test(text) ? `\ufeff${text}` : text;
}
