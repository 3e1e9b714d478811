// The bytes are inline, so that no runtime or bundler has to find a file.

import { RateLimiterError } from '../common/errors';
import { base64 } from './wasm-bytes';

let compiled: WebAssembly.Module | undefined;

export function wasmModule(): WebAssembly.Module {
  if (base64 === undefined) {
    throw new RateLimiterError(
      'ENGINE_UNAVAILABLE',
      'sliding-limiter was built without its wasm engine; run `rustup target add wasm32-unknown-unknown` and install it again',
    );
  }
  compiled ??= new WebAssembly.Module(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  return compiled;
}
