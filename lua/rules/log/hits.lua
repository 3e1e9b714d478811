-- Changes to a log's hits: expiry, new hits and refunds.

local function expireBefore(log, time)
  local count, oldest, block, index = usageFrom(log, time)
  if count == 0 then
    return clearHits(log)
  end
  log.mustTrim = log.mustTrim or block.number > log.open - log.sealed
  log.count, log.oldest, log.sealed, log.cursor = count, oldest, log.open - block.number, index
  if log.sealed == 0 and index > 2 then
    -- A short log stays short. One expired entry remains, as the next one's starting total.
    local kept = block.bytes:sub(HEADER_BYTES + 1 + (index - 2) * block.width)
    log.blocks[log.open], log.cursor = parseBlock(block.bytes:sub(1, HEADER_BYTES) .. kept, log.open), 2
  end
end

local function changeBlock(log, block, time, change)
  local oldest = block.number == log.open and log.oldest or 0
  setBlock(log, block.number, changedBlock(block, oldest, time, change, log.longest))
  if block.number == log.open - log.sealed then
    log.cursor = 1
  end
end

-- Logs `units` and returns their time, which never precedes an earlier hit's.
local function logHit(log, stamp, units)
  local open = log.blocks[log.open]
  local time = max(stamp, open.newest)
  local full = log.sealed > 0 and FULL_BYTES or max(FULL_LONE_BYTES, FULL_LONE_ENTRIES * open.width)
  if log.count == 0 then
    clearHits(log)
    time, log.oldest = stamp, stamp
    setBlock(log, 1, newBlock(time, units, 0, log.longest))
  elseif time > open.newest and #open.bytes - HEADER_BYTES >= full then
    log.open, log.sealed = log.open + 1, log.sealed + 1
    setBlock(log, log.open, newBlock(time, units, open.before + open.through, log.longest))
  elseif time - open.start >= 256 ^ open.timeBytes or open.through + units >= 256 ^ open.unitBytes then
    changeBlock(log, open, time, units)
  else
    -- Hits of one time share an entry.
    local kept = time == open.newest and open.bytes:sub(1, -open.width - 1) or open.bytes
    setBlock(log, log.open, kept .. struct.pack(open.format, time - open.start, open.through + units))
  end
  log.count = log.count + units
  return time
end

-- Takes up to `units` off the hit at `time`, and returns how many it took.
local function refundHit(log, time, units)
  if log.count == 0 or time < log.oldest or time > log.blocks[log.open].newest then
    return 0
  end
  local block, index = find(log, isAtOrAfter, time, true)
  local at, through = entry(block, index)
  units = min(units, through - select(2, entry(block, index - 1)))
  if at ~= time or units == 0 then
    return 0
  end
  local number = block.number
  log.refundedBlock = number
  changeBlock(log, block, time, -units)
  if number < log.open then
    log.lastRefunded = max(log.lastRefunded, number)
    log.emptiedBlocks = log.emptiedBlocks + (log.blocks[number].through == 0 and 1 or 0)
    while number >= log.open - log.sealed do
      block = blockAt(log, number)
      setBlock(log, number, withTotals(block, block.before, block.refunded + units))
      number = number - lowestBit(number)
    end
  end
  log.count = log.count - units
  if time == log.oldest then
    expireBefore(log, time)
  end
  return units
end
