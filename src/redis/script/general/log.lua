-- Changes to the loaded log: expiry, new hits and refunds.

-- Forgets the hits before `time`. Nothing is written until save().
local function expireBefore(time)
  local block, index
  count, oldest, block, index = usageFrom(time)
  if count == 0 then
    return emptyLog()
  end
  mustTrim = mustTrim or block.number > open - sealed
  sealed, cursor, stateChanged = open - block.number, index, true
  if sealed == 0 and index > 2 then
    -- A short log stays short. One expired entry remains, as the next one's starting total.
    tail = sub(tail, 1, ENTRIES_START) .. sub(tail, block.origin + (index - 1) * block.width)
    cursor, blocks = 2, nil
  end
end

local function changeOpenBlock(time, change)
  setOpenBlock((changedBlock(blockAt(open), oldest, time, change)))
  if sealed == 0 then
    cursor = 1
  end
end

local function isOpenBlockFull()
  local full = value and max(FULL_STRING_BYTES, FULL_STRING_ENTRIES * (timeBytes + unitBytes)) or FULL_BYTES
  return #tail - ENTRIES_START >= full
end

-- Logs the call's cost and returns its time, which never precedes an earlier hit's.
local function logHit()
  local time, sealedBlock = stamp > newest and stamp or newest, nil
  if count == 0 then
    emptyLog()
    time, generation, oldest = stamp, nonce, stamp
    setOpenBlock(newBlock(time, 0))
  elseif time > newest and isOpenBlockFull() then
    sealedBlock = sub(tail, STATE_BYTES + 1)
    open, sealed = open + 1, sealed + 1
    setOpenBlock(newBlock(time, before + through))
  elseif time - start >= 256 ^ timeBytes or through + cost >= 256 ^ unitBytes then
    changeOpenBlock(time, cost)
  else
    if time == newest then
      tail = sub(tail, 1, -timeBytes - unitBytes - 1)
    end
    newest, through, blocks = time, through + cost, nil
    tail = tail .. pack(cachedFormat(timeBytes, unitBytes), time - start, through)
  end
  count = count + cost
  save(sealedBlock)
  return time
end

local function storeBlock(number, bytes)
  call('LSET', key, listIndex(number), bytes)
  blocks[number] = parseBlock(bytes, 1, number)
end

local function refundSealed(block, time, units)
  local number = block.number
  local bytes, isHusk = changedBlock(block, 0, time, -units)
  blocks[number] = parseBlock(bytes, 1, number)
  lastRefunded, husks = max(lastRefunded, number), husks + (isHusk and 1 or 0)
  if number == open - sealed then
    cursor = 1
  end
  while number >= open - sealed do
    block = blockAt(number)
    storeBlock(number, withTotals(block, block.before, block.refunded + units))
    number = number - lowestBit(number)
  end
end

-- Rewrites the sealed blocks without their husks. It runs once husks are half of them, so hits
-- that are charged and refunded cannot grow a log, and each husk pays its own way.
local function dropHusks()
  local kept, later = {}, before
  local list = call('LRANGE', key, listIndex(open - sealed), '-2')
  for index = #list, 1, -1 do
    local block = parseBlock(list[index], 1)
    local _, units = entry(block, block.length)
    if units > 0 then
      later = later - units
      kept[#kept + 1] = withTotals(block, later, 0)
    end
  end
  for index = 1, #kept do
    call('LSET', key, -index - 1, kept[index])
  end
  sealed, lastRefunded, husks, mustTrim = #kept, 0, 0, true
end

-- Takes up to `units` off the hit at `time`, and returns how many it took.
local function refundHit(time, units)
  if count == 0 or time < oldest or time > newest then
    return 0
  end
  local block, index = findTime(time, true)
  local at, upTo = entry(block, index)
  local _, previous = entry(block, index - 1)
  units = min(units, upTo - previous)
  if at ~= time or units == 0 then
    return 0
  end
  if block.number == open then
    changeOpenBlock(time, -units)
  else
    refundSealed(block, time, units)
  end
  count, stateChanged = count - units, true
  if time == oldest then
    expireBefore(oldest)
  end
  -- Expiry does not count the husks that it takes.
  husks = min(husks, sealed)
  if husks > 2 and husks * 2 > sealed then
    dropHusks()
  end
  save()
  return units
end
