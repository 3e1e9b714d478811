/** A name as a key holds it. A colon would end it, and braces would pin all its ids to one cluster slot. */
export function escapeName(name: string): string {
  return name.replace(/[%:{}\p{Surrogate}]/gu, (character) => {
    const code = character.charCodeAt(0);
    return `%${code > 0xff ? 'u' : ''}${code.toString(16)}`;
  });
}
