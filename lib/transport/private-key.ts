// Rust's TLS cannot read an encrypted private key, so Node decrypts it first.

import { misuse } from '../common/errors';
import type { Access, Target } from './target';

function decrypted(argument: string, access: Access): Access {
  const { tls } = access;
  if (!tls?.key?.includes('ENCRYPTED')) return access;
  if (tls.passphrase === undefined)
    throw misuse(`${argument}.key is encrypted, so set ${argument}.passphrase`);
  // Loaded here, since few apps need it and it takes milliseconds to load.
  const { createPrivateKey } = require('node:crypto') as typeof import('node:crypto');
  try {
    const key = createPrivateKey({ key: tls.key, passphrase: tls.passphrase });
    return { ...access, tls: { ...tls, key: key.export({ type: 'pkcs8', format: 'pem' }).toString() } };
  } catch {
    throw misuse(`${argument}.passphrase does not open ${argument}.key`);
  }
}

export function withDecryptedKeys(target: Target): Target {
  const { access, sentinel } = target;
  return {
    ...target,
    access: decrypted('redis.tls', access),
    ...(sentinel && { sentinel: { ...sentinel, access: decrypted('redis.sentinelTLS', sentinel.access) } }),
  };
}
