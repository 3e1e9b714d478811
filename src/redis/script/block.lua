-- A block is a header and a run of entries of one width. An entry holds a hit's time and the
-- running total of units through it, both counted from the block's start, so they stay small.

local HEADER, HEADER_BYTES = '<I6I6I6BB', 20
-- A block with this many bytes of entries is sealed, which bounds the work on any one block.
local FULL_BYTES = 96
-- Totals across blocks wrap here. A log holds under 2^41 units, so differences are exact.
local WRAP = 2 ^ 48
local CAPACITY = { 2 ^ 8, 2 ^ 16, 2 ^ 24, 2 ^ 32, 2 ^ 40, 2 ^ 48 }

local entryFormats = {}
local function entryFormat(timeBytes, unitBytes)
  local shape = timeBytes * 8 + unitBytes
  local format = entryFormats[shape] or '<I' .. timeBytes .. 'I' .. unitBytes
  entryFormats[shape] = format
  return format
end

local function bytesFor(number)
  local bytes = 1
  while bytes < 6 and number >= CAPACITY[bytes] do
    bytes = bytes + 1
  end
  return bytes
end

-- The block that fills `bytes` from `position` on.
local function parseBlock(bytes, position, number)
  local start, before, refunded, timeBytes, unitBytes, entries = read(HEADER, bytes, position)
  local width = timeBytes + unitBytes
  return {
    number = number,
    bytes = bytes,
    start = start,
    before = before,
    refunded = refunded,
    format = entryFormat(timeBytes, unitBytes),
    width = width,
    origin = entries - width,
    length = (#bytes + 1 - entries) / width,
  }
end

-- An entry's time, and the block's units through it. Entry 0 stands before the first.
local function entry(block, index)
  if index == 0 then
    return block.start, 0
  end
  local offset, through = read(block.format, block.bytes, block.origin + index * block.width)
  return block.start + offset, through
end

-- Packs entries wide enough that more hits like them will fit too.
local function packBlock(times, totals, before, refunded)
  local start, length = times[1], #times
  local timeBytes = bytesFor(max(longest, times[length] - start))
  local unitBytes = bytesFor(totals[length] * max(2, 32 / length))
  local format = entryFormat(timeBytes, unitBytes)
  local parts = { pack(HEADER, start, before % WRAP, refunded, timeBytes, unitBytes) }
  for index = 1, length do
    parts[index + 1] = pack(format, times[index] - start, totals[index])
  end
  return table.concat(parts)
end

-- The block with `change` units added at `time`, less the entries before `oldest` and the empty
-- ones. A block left with nothing keeps one entry of no units: it is a husk.
local function changedBlock(block, oldest, time, change)
  local times, totals, total, previous, before = {}, {}, 0, 0, block.before
  local function keep(at, units)
    if units > 0 then
      total = total + units
      times[#times + 1], totals[#totals + 1] = at, total
    end
  end
  for index = 1, block.length do
    local at, through = entry(block, index)
    if at < oldest then
      before = block.before + through
    elseif at == time then
      keep(at, through - previous + change)
      change = 0
    else
      keep(at, through - previous)
    end
    previous = through
  end
  keep(time, change)
  if total == 0 then
    times[1], totals[1] = time, 0
  end
  return packBlock(times, totals, before, block.refunded), total == 0
end

-- A sealed block's bytes with other totals in the header.
local function withTotals(block, before, refunded)
  return pack('<I6I6I6', block.start, before % WRAP, refunded % WRAP) .. sub(block.bytes, 19)
end
