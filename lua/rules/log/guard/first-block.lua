-- Reads the first block of a list whose oldest hit has expired. Rust counts from it, if it has a hit that has not.
-- If only the next block has one, the tail is changed to start there, and the write that follows trims the list.
-- Anything else sets `needsOlderBlocks`. Here a `break` only ends the search.

local hasMovedOn = false
repeat
  firstBlock, needsOlderBlocks = try('LINDEX', key, -sealed - 1), true
  if not firstBlock or #firstBlock <= HEADER_BYTES then
    break
  end
  local widths
  firstStart, widths = read('<I6H', firstBlock)
  firstFormat, firstWidth = format, width
  if widths ~= usualWidths then
    --#include rules/log/guard/widths.lua
    firstFormat, firstWidth = ownFormat, timeBytes + unitBytes
  end
  if (#firstBlock - HEADER_BYTES) % firstWidth ~= 0 then
    break
  end

  local offset, total = read(firstFormat, firstBlock, #firstBlock + 1 - firstWidth)
  needsOlderBlocks = total == 0 or firstStart + offset <= cutoff
  if not needsOlderBlocks or hasMovedOn or sealed == 1 or mode == GROUPED then
    break
  end
  count = count - total + findEntry(firstBlock, HEADER_BYTES + 1, firstFormat, firstWidth, oldest - 1 - firstStart)
  sealed, hasMovedOn = sealed - 1, true
until false

-- A refund may have emptied the entry that opened the block, and then its start is not the oldest hit's time.
needsOlderBlocks = needsOlderBlocks or hasMovedOn and select(2, read(firstFormat, firstBlock, HEADER_BYTES + 1)) == 0
if hasMovedOn and not needsOlderBlocks then
  local _, open, lastRefunded, _, emptiedBlocks, _, generation = read(STATE, tail)
  tail = pack(STATE, 1, open, lastRefunded, sealed, emptiedBlocks, MARK, generation, 0, firstStart, (count - through) % WRAP)
    .. tail:sub(STATE_BYTES + 1)
  reply[index], oldest, mustTrim = tail, firstStart, true
end
