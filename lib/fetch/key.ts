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
const CREDENTIAL_PARAMETERS = ['key', 'api_key', 'apikey', 'apiKey', 'api-key', 'access_token'];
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

export function defaultKey(call: Call, hash: Hash): string {
  const credentials = credentialsOf(call);
  return (
    call.url.origin + (credentials.length > 0 ? `#${hash(credentials.join('\n')).slice(0, HASH_LENGTH)}` : '')
  );
}

/** The user's own key, or its hash if it has one of the call's credentials in it. */
export function safeKey(key: string, call: Call, hash: Hash): string {
  const hasSecret = credentialsOf(call).some((value) =>
    key.includes(value.slice(value.lastIndexOf(' ') + 1)),
  );
  return hasSecret ? `#${hash(key).slice(0, HASH_LENGTH)}` : key;
}
