-- A block's running total before its first entry later than `offset`, then that entry's position, offset
-- and total. The block's entries start at `origin`.
local function findEntry(bytes, origin, format, width, offset)
  -- Using the guard's `read` would make this function dearer to create.
  local fields, low, high, before, found, through = struct.unpack, 0, (#bytes + 1 - origin) / width, 0, 0, 0
  while low < high do
    local probe = (low + high - (low + high) % 2) / 2
    local ownOffset, total = fields(format, bytes, origin + probe * width)
    if ownOffset > offset then
      high, found, through = probe, ownOffset, total
    else
      low, before = probe + 1, total
    end
  end
  return before, origin + low * width, found, through
end
