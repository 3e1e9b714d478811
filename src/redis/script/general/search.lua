-- Finds hits in the loaded log, by time or by units, reading few blocks.

-- Counted from the tail, so that it holds whether or not expired blocks are trimmed yet.
local function listIndex(number)
  return number - open - 1
end

local function blockAt(number)
  blocks = blocks or {}
  local block = blocks[number]
  if not block then
    if number == open then
      block = parseBlock(tail, STATE_BYTES + 1, number)
    else
      block = parseBlock(call('LINDEX', key, listIndex(number)), 1, number)
    end
    blocks[number] = block
  end
  return block
end

local function lowestBit(number)
  local bit = 1
  while number % (bit * 2) == 0 do
    bit = bit * 2
  end
  return bit
end

-- Units from a block's start to the log's end. A refund does not correct the totals of later
-- blocks; the blocks' `refunded` fields are a Fenwick tree that sums refunds over any suffix.
local function unitsFrom(block)
  local units, number = before + through - block.before, block.number
  while number <= lastRefunded do
    units = units - blockAt(number).refunded
    number = number + lowestBit(number)
  end
  return units
end

local function unitsAfter(block, index)
  local _, upTo = entry(block, index)
  return (unitsFrom(block) - upTo) % WRAP
end

local function isAtOrAfter(block, index, time)
  return entry(block, index) >= time
end

local function leavesAtMost(block, index, room)
  return unitsAfter(block, index) <= room
end

-- The first block whose last entry has `reached` the goal, as the open one has. It looks near one
-- end first: expiry and waits end near the oldest hit, short windows near the newest.
local function findBlock(reached, goal, nearNewest)
  local low, high, stride = open - sealed, open, 0
  while low < high do
    local reach = min(stride, floor((high - low - 1) / 2))
    local probe = nearNewest and high - 1 - reach or low + reach
    local block = blockAt(probe)
    if reached(block, block.length, goal) then
      high = probe
    else
      low = probe + 1
    end
    stride = stride * 4 + 1
  end
  return blockAt(low)
end

local function findEntry(reached, goal, block)
  local low, high = 1, block.length
  if block.number == open - sealed then
    low = cursor
  end
  while low < high do
    local probe = floor((low + high) / 2)
    if reached(block, probe, goal) then
      high = probe
    else
      low = probe + 1
    end
  end
  return block, low
end

-- The block and index of the first entry at or after `time`, which is at most `newest`.
local function findTime(time, nearNewest)
  local block = time > start and blockAt(open) or findBlock(isAtOrAfter, time, nearNewest)
  return findEntry(isAtOrAfter, time, block)
end

-- The block and index of the hit whose expiry leaves at most `room` units.
local function findRoom(room)
  return findEntry(leavesAtMost, room, findBlock(leavesAtMost, room))
end

-- The units at or after `time`, then the time, block and index of the oldest of them.
local function usageFrom(time, nearNewest)
  if time > newest then
    return 0
  end
  local block, index = findTime(time, nearNewest)
  local units = unitsAfter(block, index - 1)
  if units == 0 then
    return 0
  elseif units == unitsAfter(block, index) then
    block, index = findRoom(units - 1)
  end
  return units, entry(block, index), block, index
end
