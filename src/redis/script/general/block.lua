-- Blocks as tables, and their rewriting.

local formats = {}
local function cachedFormat(timeBytes, unitBytes)
  local shape = timeBytes * 8 + unitBytes
  formats[shape] = formats[shape] or entryFormat(timeBytes, unitBytes)
  return formats[shape]
end

-- The block that fills `bytes` from `position` on.
local function parseBlock(bytes, position, number)
  local start, timeBytes, unitBytes, before, refunded, entries = read(HEADER, bytes, position)
  local width = timeBytes + unitBytes
  return {
    number = number,
    bytes = bytes,
    start = start,
    before = before,
    refunded = refunded,
    format = cachedFormat(timeBytes, unitBytes),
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
  local timeBytes = bytesFor(4 * max(longest, times[length] - start))
  local unitBytes = bytesFor(totals[length] * max(2, 32 / length))
  local format = cachedFormat(timeBytes, unitBytes)
  local parts = { pack(HEADER, start, timeBytes, unitBytes, before % WRAP, refunded) }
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
  return sub(block.bytes, 1, 8) .. pack('<I6I6', before % WRAP, refunded % WRAP) .. sub(block.bytes, 21)
end
