/** A share of some units, rounded up. */
export function shareOf(units: number, share = 1): number {
  const product = units * share;
  // As doubles, 100 * 0.07 is a little over 7, which must not become 8.
  const isWhole = Math.abs(product - Math.round(product)) <= product * Number.EPSILON;
  return isWhole ? Math.round(product) : Math.ceil(product);
}
