-- Reads a log's `tail`, and sets the locals for its fields. `value` is the same bytes if the key is a string.
-- A new id ends here, and so does a call that only reads a short log or meets a block.

local tail = value
if not tail then
  if mode == GENERAL then
    break
  elseif expectsNewId and (mode == SOME or mode == ALL) and units <= tightest then
    -- MGET shows a list as missing too. NX tells the two apart, which spares a new id a read.
    freshBlock = freshBlock or read('Bc0', argument, restAt + FRESH_BLOCK_OFFSET)
    local result = try('SET', key, pack(NEW_LOG, 1, 1, MARK, nonce + index, stamp, stamp, freshBlock), 'PXAT', newDeadline, 'NX')
    if result and result.ok then
      outcome = DONE
      break
    end
  end
  tail = try('LINDEX', key, '-1')
  reply[index], expectsNewId = tail, not tail and not listsOnly
end

local size, count, sealed, newest, through, oldest, start
if tail then
  size = #tail
  if size <= ENTRIES_START then
    break
  end
  local mark, _, blockedUntil, ownOldest, carried, ownStart, widths = read(GUARDED_FIELDS, tail, MARK_POSITION)
  sealed, oldest, start = value and 0 or read('<I4', tail, SEALED_POSITION), ownOldest, ownStart
  if widths ~= usualWidths then
    --#include rules/log/guard/widths.lua
    usualWidths, format, width = widths, ownFormat, timeBytes + unitBytes
    timeCapacity, unitCapacity = 256 ^ timeBytes, 256 ^ unitBytes
  end
  if mark ~= MARK or (size - ENTRIES_START) % width ~= 0 then
    break
  elseif mode < SOME or blockedUntil ~= 0 then
    -- A time that has passed is a block that must be cleared, or a waiter's place.
    outcome = (mode == READ or mode == SOME) and sealed == 0 and (blockedUntil == 0 or blockedUntil > now)
    break
  end
  newest, through = read(format, tail, size + 1 - width)
  newest = start + newest
  -- This count takes in the hits that have expired since the last rewrite, so it is an upper bound.
  count = newest > cutoff and (carried + through) % WRAP or 0
elseif mode == READ then
  outcome = DONE
  break
else
  count, sealed = 0, 0
end
