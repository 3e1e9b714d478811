-- A log is sealed blocks, oldest first, then the tail, which is the id's state and its open block.
-- A block is a header and entries of one width. An entry holds a hit's time and the running total
-- of units through it, both counted from the block's start, so they stay small.
-- docs/storage.md names the fields.

local MARK, MARK_POSITION, SEALED_POSITION = 0xA5F1, 22, 14
local STATE, STATE_BYTES = '<BI6I6I4I4HI6I6I6I6', 47
local HEADER, ENTRIES_START = '<I6BBI6I6', 67
local STATE_AND_HEADER = '<BI6I6I4I4HI6I6I6I6I6BBI6'
-- A block is sealed at this many bytes of entries, which bounds the work on any one block. A string
-- also takes this many entries of any width, so that a counter never outgrows it.
local FULL_BYTES, FULL_STRING_BYTES, FULL_STRING_ENTRIES = 96, 480, 64
-- Totals across blocks wrap here. A log holds under 2^41 units, so differences are exact.
local WRAP = 2 ^ 48

local function entryFormat(timeBytes, unitBytes)
  local fields = { 'B', 'H', 'I3', 'I4', 'I5', 'I6' }
  return '<' .. fields[timeBytes] .. fields[unitBytes]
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
