/** A random UUID. Jest 29's jsdom has no `crypto.randomUUID`, and nor has a page on plain HTTP. */
export function randomUuid(): string {
  if (crypto.randomUUID) return crypto.randomUUID();
  const digits = crypto.getRandomValues(new Uint8Array(36));
  return 'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.replace(/x/g, (_, at) => (digits[at] % 16).toString(16));
}
