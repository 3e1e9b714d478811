// A waiter's place. `lua/common/place.lua` describes it, and has the same numbers.

/** A holder asks again within the first of these, and loses the place if it is the second late. */
export const [PLACE_RENEWAL_MS, PLACE_GRACE_MS] = [1000, 2000];
/** The shortest wait of those behind the place, since its holder is about to take its room. */
export const BEHIND_PLACE_MS = 25;
