-- An id is one list: sealed blocks, oldest first, then the tail, which is the id's state and its
-- open block. Most calls read the tail, append an entry and write it back: two commands, however
-- long the log. docs/storage.md has the format.

local MARK = 0xA5F1
local STATE, STATE_BYTES = '<I2I6I6I6I6BI6I6I4I4', 47
local TAIL_START = STATE .. 'I6I6xxxxxxBB'
local ENTRIES_START = STATE_BYTES + HEADER_BYTES

local stored, tail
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
  tail = call('LINDEX', key, '-1')
  stored, stateChanged, mustTrim, blocks = tail, false, false, nil
  if not tail then
    generation, blockedUntil, sealed, coveredUntil = 0, 0, 0, 0
    return emptyLog()
  elseif #tail <= ENTRIES_START then
    refuseValue()
  end
  local mark, carried
  mark, generation, blockedUntil, oldest, carried, cursor, open, lastRefunded, sealed, husks,
    start, before, timeBytes, unitBytes = read(TAIL_START, tail)
  if mark ~= MARK then
    refuseValue()
  end
  local format = entryFormats[timeBytes * 8 + unitBytes] or entryFormat(timeBytes, unitBytes)
  newest, through = read(format, tail, #tail + 1 - timeBytes - unitBytes)
  newest = start + newest
  -- The count is stored less the open block's units, so that a new hit leaves the state as it is.
  count = (carried + through) % WRAP
  coveredUntil = newest + longest
  if blockedUntil > coveredUntil then
    coveredUntil = blockedUntil
  end
end

local function setOpenBlock(bytes)
  local block, _ = parseBlock(bytes, 1)
  start, before, _, timeBytes, unitBytes = read(HEADER, bytes)
  newest, through = entry(block, block.length)
  tail, blocks, stateChanged = string.rep(' ', STATE_BYTES) .. bytes, nil, true
end

local function packedTail()
  if not tail then
    setOpenBlock(packBlock({ 0 }, { 0 }, 0, 0))
  end
  local carried = (count - through) % WRAP
  return pack(STATE, MARK, generation, blockedUntil, oldest, carried, cursor, open, lastRefunded,
    sealed, husks) .. sub(tail, STATE_BYTES + 1)
end

-- The key's expiry moves in steps, so that a busy id seldom pays for the command. The margin
-- keeps the key alive through a script call that started just before its last hit expired.
local EXPIRY_STEP_MS, EXPIRY_MARGIN_MS = 900, 100
local function extendExpiry()
  local needed = newest + longest
  if blockedUntil > needed then
    needed = blockedUntil
  end
  local step = longest < EXPIRY_STEP_MS and longest or EXPIRY_STEP_MS
  if needed + -needed % step > coveredUntil + -coveredUntil % step then
    local deadline = digits(needed + -needed % step + EXPIRY_MARGIN_MS)
    local reply = redis.pcall('PEXPIREAT', key, deadline)
    if type(reply) == 'table' then
      -- An ACL without the command must not leave keys behind that never expire.
      if not stored then
        call('DEL', key)
      end
      error(reply.err, 0)
    end
  end
end

-- Writes the tail, after `sealedBlock` if there is one. Redis checks only a script's first write
-- against maxmemory, so the write that grows the key comes first.
local function save(sealedBlock)
  local bytes = stateChanged and packedTail() or tail
  if stored and not sealedBlock then
    call('LSET', key, '-1', bytes)
  else
    call('RPUSH', key, bytes)
    if sealedBlock then
      call('LSET', key, '-2', sealedBlock)
    end
  end
  if mustTrim then
    call('LTRIM', key, -sealed - 1, '-1')
  end
  extendExpiry()
end
