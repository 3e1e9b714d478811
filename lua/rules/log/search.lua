-- Finds hits in a log, by time or by units, reading few blocks.

local function lowestBit(number)
  local bit = 1
  while number % (bit * 2) == 0 do
    bit = bit * 2
  end
  return bit
end

-- The units refunded from this block and all later ones. A refund does not correct the totals of later
-- blocks. Instead, the blocks' `refunded` fields are a Fenwick tree that gives this sum.
local function refundedFrom(log, number)
  local units = 0
  while number <= log.lastRefunded do
    units = units + blockAt(log, number).refunded
    number = number + lowestBit(number)
  end
  return units
end

local function unitsAfter(log, block, index)
  local open, _, through = log.blocks[log.open], entry(block, index)
  return (open.before + open.through - block.before - through - refundedFrom(log, block.number)) % WRAP
end

local function isAtOrAfter(_, block, index, time)
  return entry(block, index) >= time
end

local function leavesAtMost(log, block, index, room)
  return unitsAfter(log, block, index) <= room
end

-- The block and index of the first entry that has `reached` the goal. The last entry must have. It starts
-- near one end, since expiry and waits end near the oldest hit, and short windows near the newest.
local function find(log, reached, goal, nearNewest)
  local low, high, stride = log.open - log.sealed, log.open, 0
  if reached == isAtOrAfter and goal > log.blocks[high].start then
    low = high
  end
  while low < high do
    local reach = min(stride, floor((high - low - 1) / 2))
    local block = blockAt(log, nearNewest and high - 1 - reach or low + reach)
    if reached(log, block, block.length, goal) then
      high = block.number
    else
      low = block.number + 1
    end
    stride = stride * 4 + 1
  end

  local block = blockAt(log, low)
  low, high = low == log.open - log.sealed and log.cursor or 1, block.length
  while low < high do
    local probe = floor((low + high) / 2)
    if reached(log, block, probe, goal) then
      high = probe
    else
      low = probe + 1
    end
  end
  return block, low
end

-- The units at or after `time`, then the time, block and index of the oldest of them.
local function usageFrom(log, time, nearNewest)
  if time > log.blocks[log.open].newest then
    return 0
  end
  local block, index = find(log, isAtOrAfter, time, nearNewest)
  local units = unitsAfter(log, block, index - 1)
  if units == 0 then
    return 0
  elseif units == unitsAfter(log, block, index) then
    block, index = find(log, leavesAtMost, units - 1)
  end
  return units, entry(block, index), block, index
end
