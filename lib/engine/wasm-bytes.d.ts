/** The wasm engine, written by the build. Missing where Rust had no wasm target. */
export declare const base64: string | undefined;
