-- An id is one list: sealed blocks, oldest first, then the tail, which is the id's state and its
-- open block. A block is a header and entries of one width. An entry holds a hit's time and the
-- running total of units through it, both counted from the block's start, so they stay small.
-- docs/storage.md names the fields.

local MARK, MARK_POSITION = 0xA5F1, 22
local STATE, STATE_BYTES = '<BI6I6I4I4HI6I6I6I6', 47
local HEADER, ENTRIES_START = '<I6BBI6I6', 67
local STATE_AND_HEADER = '<BI6I6I4I4HI6I6I6I6I6BBI6'
-- A block with this many bytes of entries is sealed, which bounds the work on any one block.
local FULL_BYTES = 96
-- Totals across blocks wrap here. A log holds under 2^41 units, so differences are exact.
local WRAP = 2 ^ 48
-- The key's expiry moves in steps, so that a busy id seldom pays for the command. The margin
-- keeps the key alive through a script call that started just before its last hit expired.
local EXPIRY_STEP_MS, EXPIRY_MARGIN_MS = 900, 100

local function entryFormat(timeBytes, unitBytes)
  return '<I' .. sub('123456', timeBytes, timeBytes) .. 'I' .. sub('123456', unitBytes, unitBytes)
end

local function bytesFor(number)
  local bytes = 1
  while bytes < 6 and number >= 256 ^ bytes do
    bytes = bytes + 1
  end
  return bytes
end

-- A block of one hit of the call's cost, wide enough for more like it.
local function newBlock(time, before)
  local timeBytes, unitBytes = bytesFor(longest), bytesFor(cost * 32)
  return pack(HEADER, time, timeBytes, unitBytes, before % WRAP, 0)
    .. pack(entryFormat(timeBytes, unitBytes), 0, cost)
end

-- Writes the tail, after `sealedBlock` if there is one, and keeps the last `length` elements if
-- that is given. Redis checks only a script's first write against maxmemory, so the write that
-- grows the key comes first.
local function writeTail(key, isStored, tail, sealedBlock, length)
  if isStored and not sealedBlock then
    call('LSET', key, '-1', tail)
  else
    call('RPUSH', key, tail)
    if sealedBlock then
      call('LSET', key, '-2', sealedBlock)
    end
  end
  if length then
    call('LTRIM', key, -length, '-1')
  end
end

-- Keeps the key until `needed`. Its expiry so far was set for `covered`, or 0 if it is new.
local function extendExpiry(key, needed, covered)
  local step = longest < EXPIRY_STEP_MS and longest or EXPIRY_STEP_MS
  needed = needed + -needed % step
  if needed > covered + -covered % step then
    -- Redis would print a large number with an exponent, which its own commands refuse.
    local reply = redis.pcall('PEXPIREAT', key, string.format('%d', needed + EXPIRY_MARGIN_MS))
    if type(reply) == 'table' then
      -- An ACL without the command must not leave keys behind that never expire.
      if covered == 0 then
        call('DEL', key)
      end
      error(reply.err, 0)
    end
  end
end
