-- Spells '<I2I1' and the like. Joining numbers into a string would take several times as long.
local function entryFormat(timeBytes, unitBytes)
  return string.char(60, 73, 48 + timeBytes, 73, 48 + unitBytes)
end

-- A block of one hit, wide enough for a window of more like it.
local function newBlock(time, units, before, longest)
  local timeBytes, unitBytes = 1, 1
  while longest >= 256 ^ timeBytes do
    timeBytes = timeBytes + 1
  end
  while unitBytes < 6 and units * 32 >= 256 ^ unitBytes do
    unitBytes = unitBytes + 1
  end
  return struct.pack(HEADER, time, timeBytes, unitBytes, before % WRAP, 0)
    .. struct.pack(entryFormat(timeBytes, unitBytes), 0, units)
end
