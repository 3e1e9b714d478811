-- The log of the call in hand, loaded from its tail and saved to it.

local value, exists, tail
local generation, blockedUntil
-- The oldest hit that still counts, its index in the first block or a lower one, and all units.
local oldest, cursor, count
-- Blocks are numbered in a row: `sealed` of them come before the open one.
local open, sealed, lastRefunded, husks
-- The open block's header, and its last entry.
local start, before, timeBytes, unitBytes, newest, through
-- What save() has to do besides writing the tail.
local stateChanged, mustTrim, coveredUntil
-- Parsed blocks by number, for the call in hand.
local blocks

local function refuseValue()
  error('WRONGTYPE the key holds a value that is not a rate limit log', 0)
end

local function emptyLog()
  mustTrim = mustTrim or sealed > 0
  oldest, cursor, count, newest, through = 0, 1, 0, 0, 0
  open, sealed, lastRefunded, husks = 1, 0, 0, 0
  tail, blocks, stateChanged = nil, nil, true
end

local function load()
  value = strings[index]
  if value == STALE then
    value = call('MGET', key)[1]
  end
  tail = value or call('LINDEX', key, '-1')
  exists, stateChanged, mustTrim, blocks = tail, false, false, nil
  if not tail then
    generation, blockedUntil, sealed, coveredUntil = 0, 0, 0, 0
    return emptyLog()
  elseif #tail <= ENTRIES_START then
    refuseValue()
  end
  local mark, carried
  cursor, open, lastRefunded, sealed, husks, mark, generation, blockedUntil, oldest, carried,
    start, timeBytes, unitBytes, before = read(STATE_AND_HEADER, tail)
  if mark ~= MARK then
    refuseValue()
  end
  newest, through = read(cachedFormat(timeBytes, unitBytes), tail, #tail + 1 - timeBytes - unitBytes)
  newest = start + newest
  -- The count is stored less the open block's units, so that a new hit leaves the state as it is.
  count = (carried + through) % WRAP
  coveredUntil = max(newest + longest, blockedUntil)
end

local function setOpenBlock(bytes)
  local block = parseBlock(bytes, 1)
  start, timeBytes, unitBytes, before = read(HEADER, bytes)
  newest, through = entry(block, block.length)
  tail, blocks, stateChanged = string.rep(' ', STATE_BYTES) .. bytes, nil, true
end

local function packedTail()
  if not tail then
    setOpenBlock(packBlock({ 0 }, { 0 }, 0, 0))
  end
  local carried = (count - through) % WRAP
  return pack(STATE, cursor, open, lastRefunded, sealed, husks, MARK, generation, blockedUntil,
    oldest, carried) .. sub(tail, STATE_BYTES + 1)
end

local function save(sealedBlock)
  local bytes = stateChanged and packedTail() or tail
  store(key, value, exists, bytes, sealedBlock, mustTrim, max(newest + longest, blockedUntil), coveredUntil)
end
