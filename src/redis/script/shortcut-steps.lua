-- The shortcut's searches and changes of state. Each returns nothing where it cannot be sure: far
-- from an end of the log, or among refunded hits.

-- How many sealed blocks a search may read.
local REACH = 3

-- The entry format last used. The ids of one limiter nearly always share it.
local usualTimeBytes, usualUnitBytes, format, timeCapacity, unitCapacity, fullStringBytes

-- Looks for the first of the entries, which begin at `position`, that has an offset of `wanted` or
-- more: one by one from index `cursor` if that is given, else by halves. Returns its offset if there
-- is one, its index, the block's running total before it, and its units.
local function searchEntries(bytes, position, ownFormat, width, wanted, cursor)
  local low, high, previous, found, through = cursor or 1, (#bytes + 1 - position) / width + 1, 0, nil, 0
  while low < high do
    local probe = cursor and low or (low + high - (low + high) % 2) / 2
    local offset, total = read(ownFormat, bytes, position + (probe - 1) * width)
    if offset >= wanted then
      high, found, through = probe, offset, total
    else
      low, previous = probe + 1, total
    end
  end
  return found, low, previous, through - previous
end

-- Searches the block that lies `back` before the open one. Returns its start and, if it has an entry
-- at or after `time`, that entry's time, its index, the log's running total before it, and its units.
local function searchBlock(key, tail, back, time, cursor)
  local bytes = back == 0 and tail or call('LINDEX', key, -back - 1)
  local start, timeBytes, unitBytes, before, _, entries =
    read(HEADER, bytes, back == 0 and STATE_BYTES + 1 or 1)
  local isUsual = timeBytes == usualTimeBytes and unitBytes == usualUnitBytes
  local ownFormat = isUsual and format or entryFormat(timeBytes, unitBytes)
  local offset, low, previous, units =
    searchEntries(bytes, entries, ownFormat, timeBytes + unitBytes, time - start, cursor)
  return start, offset and start + offset, low, before + previous, units
end

-- The units at or after `time`, and the time of the oldest of them. Some hit is older, some is not.
local function recentUsage(key, tail, openStart, through, time)
  if openStart <= time then
    -- The open block is enough, and the caller has read its header.
    local offset, _, previous, units =
      searchEntries(tail, ENTRIES_START + 1, format, usualTimeBytes + usualUnitBytes, time - openStart)
    return units > 0 and through - previous, openStart + offset
  end
  local _, open, lastRefunded, _, _, _, _, _, _, _, _, _, _, before = read(STATE_AND_HEADER, tail)
  local first, earlier, firstUnits
  for back = 0, REACH do
    local start, found, _, total, units = searchBlock(key, tail, back, time)
    if found then
      first, earlier, firstUnits = found, total, units
    end
    if start <= time then
      return firstUnits > 0 and lastRefunded < open - back and (before + through - earlier) % WRAP, first
    end
  end
end

-- Forgets the hits before `time`. Returns the new state and header, where in the tail the entries
-- that stay begin, the count, the oldest hit, and whether whole blocks have gone.
local function expire(key, tail, through, time)
  local cursor, open, lastRefunded, sealed, husks, _, generation, blockedUntil, _, _, _, timeBytes,
    unitBytes, before = read(STATE_AND_HEADER, tail)
  for back = sealed, sealed > REACH and sealed - REACH or 0, -1 do
    local _, oldest, index, earlier, units = searchBlock(key, tail, back, time, back == sealed and cursor or 1)
    if oldest then
      if units == 0 or lastRefunded >= open - back then
        return
      end
      local count, kept = (before + through - earlier) % WRAP, ENTRIES_START + 1
      if back == 0 and index > 2 then
        -- A short log stays short. One expired entry remains, as the next one's starting total.
        kept, index = kept + (index - 2) * (timeBytes + unitBytes), 2
      end
      local state = pack(STATE, index, open, lastRefunded, back, husks, MARK, generation, blockedUntil,
        oldest, (count - through) % WRAP)
      return state .. sub(tail, STATE_BYTES + 1, ENTRIES_START), kept, count, oldest, back < sealed
    end
  end
end

-- The tail that follows a sealed one.
local function nextTail(tail, count, through, time)
  local cursor, open, lastRefunded, sealed, husks, _, generation, blockedUntil, oldest, _, _, _, _, before =
    read(STATE_AND_HEADER, tail)
  return pack(STATE, cursor, open + 1, lastRefunded, sealed + 1, husks, MARK, generation, blockedUntil,
    oldest, count) .. newBlock(time, before + through)
end
