-- A log's blocks as tables, and their rewriting.

local floor, min, max = math.floor, math.min, math.max

local function entryFormat(timeBytes, unitBytes)
  return string.char(60, 73, 48 + timeBytes, 73, 48 + unitBytes)
end

local function bytesFor(number)
  local bytes = 1
  while bytes < 6 and number >= 256 ^ bytes do
    bytes = bytes + 1
  end
  return bytes
end

-- A block of one hit, wide enough for a window of more like it. src/protocol/guard.rs gives the guard the same.
local function newBlock(time, units, before, longest)
  local timeBytes, unitBytes = bytesFor(longest), bytesFor(32 * units)
  return struct.pack(HEADER, time, timeBytes, unitBytes, before % WRAP, 0)
    .. struct.pack(entryFormat(timeBytes, unitBytes), 0, units)
end

-- An entry's time, and the block's units through it. Entry 0 stands before the first.
local function entry(block, index)
  if index == 0 then
    return block.start, 0
  end
  local offset, through = struct.unpack(block.format, block.bytes, HEADER_BYTES + 1 + (index - 1) * block.width)
  return block.start + offset, through
end

local function parseBlock(bytes, number)
  local start, timeBytes, unitBytes, before, refunded = struct.unpack(HEADER, bytes)
  local width = timeBytes + unitBytes
  local block = {
    number = number, bytes = bytes, start = start, before = before, refunded = refunded,
    timeBytes = timeBytes, unitBytes = unitBytes, width = width, format = entryFormat(timeBytes, unitBytes),
    length = (#bytes - HEADER_BYTES) / width, newest = 0, through = 0,
  }
  assert(block.length >= 1 and block.length % 1 == 0 and max(timeBytes, unitBytes) <= 6, 'no block')
  block.newest, block.through = entry(block, block.length)
  return block
end

-- The block's bytes with `change` units added at `time`. Empty entries and those before `oldest` go, and
-- the widths leave room for more hits. A block with no units left keeps one empty entry.
local function changedBlock(block, oldest, time, change, longest)
  local times, totals, total, previous, before = {}, {}, 0, 0, block.before
  for index = 1, block.length + 1 do
    local at, through = time, previous
    if index <= block.length then
      at, through = entry(block, index)
    end
    local units = through - previous
    if at == time then
      units, change = units + change, 0
    end
    if at < oldest then
      before = block.before + through
    elseif units > 0 then
      total = total + units
      times[#times + 1], totals[#totals + 1] = at, total
    end
    previous = through
  end
  if total == 0 then
    times[1], totals[1] = time, 0
  end

  local start = times[1]
  local timeBytes = bytesFor(4 * max(longest, times[#times] - start))
  local unitBytes = bytesFor(total * max(2, 32 / #times))
  local format = entryFormat(timeBytes, unitBytes)
  local parts = { struct.pack(HEADER, start, timeBytes, unitBytes, before % WRAP, block.refunded) }
  for index = 1, #times do
    parts[index + 1] = struct.pack(format, times[index] - start, totals[index])
  end
  return table.concat(parts)
end

-- The block's bytes with other totals in the header.
local function withTotals(block, before, refunded)
  return block.bytes:sub(1, 8) .. struct.pack('<I6I6', before % WRAP, refunded % WRAP)
    .. block.bytes:sub(HEADER_BYTES + 1)
end
