// Which calls share a limit. A key reaches Redis and listeners, so it never holds a secret.

import type { Hash } from '../model/receipt';
import type { Call } from './call';

const CREDENTIAL_HEADERS = [
  'authorization',
  'x-api-key',
  'api-key',
  'apikey',
  'x-goog-api-key',
  'x-auth-token',
  'x-access-token',
  'x-shopify-access-token',
  'private-token',
  'ocp-apim-subscription-key',
];
/** Not `key`, which may name anything. Calls that wrongly share a limit only wait longer. */
const CREDENTIAL_PARAMETERS = ['api_key', 'apikey', 'apiKey', 'api-key', 'access_token'];
/** AWS and OAuth 1 sign each call anew. These parts name the signer. */
const SIGNER = /\bCredential=[^/]+|\boauth_(?:consumer_key|token)="[^"]*"/g;
const HASH_LENGTH = 16;

function credentialsOf({ url, headers }: Call): string[] {
  const all = [
    ...CREDENTIAL_HEADERS.map((name) => headers.get(name)),
    ...CREDENTIAL_PARAMETERS.map((name) => url.searchParams.get(name)),
    url.password || url.username,
  ];
  return all.flatMap((value) => (value ? (value.match(SIGNER)?.sort() ?? value) : []));
}

/** A key of the user's may hold a secret in any form, so each is hashed. */
export const hashedKey = (key: string, hash: Hash) => `#${hash(key).slice(0, HASH_LENGTH)}`;

export function defaultKey(call: Call, hash: Hash): string {
  const credentials = credentialsOf(call);
  return call.url.origin + (credentials.length > 0 ? hashedKey(credentials.join('\n'), hash) : '');
}
