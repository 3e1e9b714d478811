export interface Emitter {
  on(event: string, listener: () => void): unknown;
  off(event: string, listener: () => void): unknown;
}

/** Calls the listener at the first of the events, and returns a function that cancels that. */
export function onFirst(emitter: Emitter, events: readonly string[], listener: () => void): () => void {
  const cancel = () => {
    for (const event of events) emitter.off(event, hear);
  };
  const hear = () => {
    cancel();
    listener();
  };
  for (const event of events) emitter.on(event, hear);
  return cancel;
}
