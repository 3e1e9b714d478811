// What a column's name says about it.

import type { Field } from './formats/format';

const TIME = /^(time|timestamp|ts|date|datetime|timelocal|timeiso8601|eventtime)(utc|ms)?$/;
/** Where proxies put the client's address. A CDN's own header comes first, since a client cannot add to it. */
export const FORWARDED = [
  /(cfconnecting|trueclient|flyclient|fastlyclient)ip$/,
  /forwardedfor$|^(fwd|xff)$|^(.*headers?|http|cs)?forwarded$/,
  /xrealip$|^(realip|originalip)$/,
];

/** A name without its case, spaces and punctuation. */
export const bareName = (name: string) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');

export const isTimeName = (name: string) => TIME.test(bareName(name));

export const isForwardedName = (name: string) => FORWARDED.some((pattern) => pattern.test(bareName(name)));

/** The bare name that a field has in its own format, whatever is wrapped round that. */
export const ownName = (field: Field) => bareName(field.ownName ?? field.name);

/** The fields whose own name fits, those of earlier patterns first. */
export function fieldsNamed(fields: readonly Field[], ...patterns: RegExp[]): Field[] {
  return [...new Set(patterns.flatMap((pattern) => fields.filter((field) => pattern.test(ownName(field)))))];
}
