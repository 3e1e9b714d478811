-- A waiter that has been passed over holds its id's place, and others may not take the room that it waits for.
-- Its ticket is the time of its first denial, and an earlier ticket takes the place from a later one.
-- lib/store/memory/places.ts does the same in memory.

-- A holder asks again within the first of these, and loses the place if it is the second late.
local PLACE_RENEWAL_MS, PLACE_GRACE_MS = 1000, 2000
