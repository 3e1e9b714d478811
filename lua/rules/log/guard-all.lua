-- The second step for logs: guards each one that is left, and writes what fits or holds it for its group.

left, held = left or {}, held or {}
local last, position = 0, GUARDS_START
while last < accountCount do
  local keyCount, rule, mode, calls, units, ahead, slice, _, _, step, windowBytes, windowsAt =
    struct.unpack(GUARD, argument, position)
  local stamp, windows = now + ahead + -(now + ahead) % slice, nil

  for index = last + 1, rule == LOG and last + keyCount or 0 do
    if left[index] and mode ~= GENERAL then
      windows = windows or { struct.unpack(string.rep('<dd', windowBytes / 16), argument, windowsAt) }
      -- An error means a foreign or damaged value, which the general code will name.
      local ok, plan, tail, firstBlock, bytes, deadline = pcall(guard, KEYS[index], reply[index], left[index] ~= true,
        nonce + index, mode, units, units / calls, stamp, step, windows)
      if not ok or not plan or plan == FITS then
        groupsFit = groupsFit and (plan == FITS or mode ~= GROUPED)
      elseif mode == GROUPED then
        held[index], reply[index] = { plan, bytes, deadline, left[index] }, tail
      else
        left[index], reply[index] = nil, plan ~= NO_WRITE and write(KEYS[index], plan, bytes, deadline) or tail
      end
      if firstBlock then
        reply[#reply + 1] = index
        reply[#reply + 1] = firstBlock
      end
    end
  end
  last, position = last + keyCount, windowsAt + windowBytes
end
