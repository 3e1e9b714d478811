-- Decides the everyday calls with no tables and few functions. At anything out of the ordinary it
-- gives up before its first write, and the code in general/ takes the call.

-- How many sealed blocks a search may read.
local REACH = 3

-- The entry format last used. The ids of one limiter nearly always share it.
local usualTimeBytes, usualUnitBytes, format, timeCapacity, unitCapacity

-- Looks for the first entry at or after `time` in the block that lies `back` before the open one:
-- one by one from index `cursor` if that is given, else by halves. Returns the block's start and, if
-- there is such an entry, its time, its index, the log's running total before it, and its units.
local function searchBlock(key, tail, back, time, cursor)
  local bytes = back == 0 and tail or call('LINDEX', key, -back - 1)
  local start, timeBytes, unitBytes, before, _, entries =
    read(HEADER, bytes, back == 0 and STATE_BYTES + 1 or 1)
  local isUsual = timeBytes == usualTimeBytes and unitBytes == usualUnitBytes
  local ownFormat, width = isUsual and format or entryFormat(timeBytes, unitBytes), timeBytes + unitBytes
  local low, high, previous, found, through = cursor or 1, (#bytes + 1 - entries) / width + 1, 0, nil, 0
  while low < high do
    local probe = cursor and low or (low + high - (low + high) % 2) / 2
    local offset, total = read(ownFormat, bytes, entries + (probe - 1) * width)
    if start + offset >= time then
      high, found, through = probe, start + offset, total
    else
      low, previous = probe + 1, total
    end
  end
  return start, found, low, before + previous, through - previous
end

-- The units at or after `time`, and the time of the oldest of them. Some hit is older, some is not.
local function recentUsage(key, tail, through, time)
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

-- The tail less the hits before `time`, its count and oldest hit, and the list's length if shorter.
local function withoutExpired(key, tail, through, time)
  local cursor, open, lastRefunded, sealed, husks, _, generation, blockedUntil, _, _, _, timeBytes,
    unitBytes, before = read(STATE_AND_HEADER, tail)
  for back = sealed, sealed > REACH and sealed - REACH or 0, -1 do
    local _, oldest, index, earlier, units = searchBlock(key, tail, back, time, back == sealed and cursor or 1)
    if oldest then
      if units == 0 or lastRefunded >= open - back then
        return
      end
      local count, block = (before + through - earlier) % WRAP, nil
      if back == 0 and index > 2 then
        -- A short log stays short. One expired entry remains, as the next one's starting total.
        local kept = ENTRIES_START + 1 + (index - 2) * (timeBytes + unitBytes)
        block, index = sub(tail, STATE_BYTES + 1, ENTRIES_START) .. sub(tail, kept), 2
      end
      return pack(STATE, index, open, lastRefunded, back, husks, MARK, generation, blockedUntil, oldest,
        (count - through) % WRAP) .. (block or sub(tail, STATE_BYTES + 1)),
        count, oldest, back < sealed and back + 1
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

-- A consume or an isAllowed of a cost above 0. True if it was answered.
local function decideByShortcut(key, nonce)
  local stored = call('LINDEX', key, '-1')
  local tail, now, cost, time = stored, now, cost, stamp
  local count, newest, covered, length = 0, 0, 0, nil
  local generation, oldest, start, through, width
  if tail then
    if #tail <= ENTRIES_START then
      return
    end
    local mark, blockedUntil, carried, timeBytes, unitBytes
    mark, generation, blockedUntil, oldest, carried, start, timeBytes, unitBytes =
      read('<HI6I6I6I6I6BB', tail, MARK_POSITION)
    if mark ~= MARK or blockedUntil > now then
      return
    elseif timeBytes ~= usualTimeBytes or unitBytes ~= usualUnitBytes then
      usualTimeBytes, usualUnitBytes, format = timeBytes, unitBytes, entryFormat(timeBytes, unitBytes)
      timeCapacity, unitCapacity = 256 ^ timeBytes, 256 ^ unitBytes
    end
    width = timeBytes + unitBytes
    newest, through = read(format, tail, #tail + 1 - width)
    newest, count = start + newest, (carried + through) % WRAP
    covered = newest + longest
    if covered <= now then
      count = 0
    elseif count > 0 and oldest + longest <= now then
      tail, count, oldest, length = withoutExpired(key, tail, through, now - longest + 1)
      if not tail then
        return
      end
    end
  end
  if count == 0 then
    generation = nonce
  elseif newest > time then
    time = newest
  end

  -- The answer as if the call were allowed.
  local out, at, wait, deciding = answers, answered + 3, 0, 0
  for window = 1, windowCount do
    local span, units, first = spans[window], count, oldest
    if count == 0 or newest + span <= now then
      units, first = 0, time
    elseif first + span <= now then
      units, first = recentUsage(key, tail, through, now - span + 1)
      if not units then
        return
      end
    end
    local excess, resetMs = units + cost - limits[window], first + span - now
    if excess > 0 then
      -- Only when the oldest hit's expiry is sure to make room is the wait known without a search.
      if excess > 1 or units == 0 or operation ~= CONSUME or blockMs > 0 then
        return
      elseif resetMs > wait then
        wait, deciding = resetMs, window - 1
      end
    end
    out[at + 1], out[at + 2], at = units + cost, resetMs, at + 2
  end

  if wait > 0 then
    for usage = answered + 4, at, 2 do
      out[usage] = out[usage] - cost
      out[usage + 1] = out[usage] > 0 and out[usage + 1] or 0
    end
    out[answered + 1], out[answered + 2], out[answered + 3], answered = DENIED, wait, deciding, at
    return true
  end

  if count == 0 then
    local state = pack(STATE, 1, 1, 0, 0, 0, MARK, generation, 0, time, 0)
    local hasSealed = stored and read('<xxxxxxxxxxxxxI4', stored) > 0
    writeTail(key, stored, state .. newBlock(time, 0), nil, hasSealed and 1)
  elseif time > newest and (#tail - ENTRIES_START >= FULL_BYTES or time - start >= timeCapacity) then
    writeTail(key, true, nextTail(tail, count, through, time), sub(tail, STATE_BYTES + 1), length and length + 1)
  elseif through + cost >= unitCapacity then
    return
  else
    tail = (time == newest and sub(tail, 1, -width - 1) or tail) .. pack(format, time - start, through + cost)
    writeTail(key, true, tail, nil, length)
  end
  extendExpiry(key, time + longest, covered)
  local verdict = answered + 1
  out[verdict], out[verdict + 1], out[verdict + 2], answered = ALLOWED, generation, time, at
  return true
end
