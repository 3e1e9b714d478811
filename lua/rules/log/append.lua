-- The first step for logs. It takes the short logs that need one more entry, plainly deny a call, or are only read.
-- Most calls end here, so it is one loop over locals. A charge checks no mark, since no foreign value
-- has a time of the last few seconds just where a log's newest hit lies.

do
  local read, pack, try, keys, last, position = struct.unpack, struct.pack, redis.pcall, KEYS, 0, GUARDS_START
  -- The ids of one limiter nearly always share their entries' widths.
  local usualWidths, format, width, timeCapacity, unitCapacity
  while last < accountCount do
    local keyCount, rule, mode, _, units, ahead, slice, longest, tightest, step, windowBytes, windowsAt =
      read(GUARD, argument, position)
    local time, windows = now + ahead + -(now + ahead) % slice, nil
    -- If the newest hit is later than this, it still counts, and the key's deadline covers a new one.
    local covered = time + -(time + longest) % step - step
    covered = covered > now - longest and covered or now - longest
    local shortest = mode >= SOME and ENTRIES_START or math.huge

    for index = last + 1, rule == LOG and last + keyCount or 0 do
      local tail, isDone = reply[index], false
      if listsOnly then
        tail = try('LINDEX', keys[index], '-1')
        reply[index] = tail and #tail > 0 and tail
      end
      local size = tail and #tail or 0
      if size > shortest and size < FULL_LONE_SIZE and not (listsOnly and read('<I', tail, SEALED_POSITION) > 0) then
        local blockedUntil, oldest, carried, start, widths = read('<I6I6I6I6H', tail, BLOCKED_POSITION)
        if widths ~= usualWidths then
          local timeBytes, unitBytes = widths % 8, (widths - widths % 256) / 256 % 8
          usualWidths, width, timeCapacity, unitCapacity = widths, timeBytes + unitBytes, 256 ^ timeBytes, 256 ^ unitBytes
          format = string.char(60, 73, 48 + timeBytes, 73, 48 + unitBytes)
        end
        local offset, through = read(format, tail, size + 1 - width)
        local count, newest = (carried + through) % WRAP, start + offset
        local fits = blockedUntil == 0 and newest > covered and newest < time

        -- The stored count includes hits that have expired since, so what fits on top of it fits. If it
        -- does not, the answer depends on whether one hit has expired. With unit costs we know which.
        if count + units > tightest then
          windows = windows or { read(string.rep('<dd', windowBytes / 16), argument, windowsAt) }
          for window = 1, windowBytes / 8, 2 do
            local room = windows[window + 1] - units
            local at = size + 1 - (room + 1) * width
            if count > room and room >= 0 and at > ENTRIES_START then
              local ownOffset, total = read(format, tail, at)
              local counts = start + ownOffset > now - windows[window]
              fits = fits and not counts and through - total <= room
              isDone = isDone
                or counts and units == 1 and mode == SOME and start + ownOffset >= oldest and total > 0 and blockedUntil == 0
            elseif count > room then
              fits = false
            end
          end
        end

        if fits and time - start < timeCapacity and through + units < unitCapacity then
          local entry = pack(format, time - start, through + units)
          if mode == GROUPED then
            held = held or {}
            held[index], isDone = { listsOnly and LSET or APPEND, listsOnly and tail .. entry or entry, false, listsOnly or tail }, true
          elseif listsOnly then
            isDone = try('LSET', keys[index], '-1', tail .. entry).ok
          else
            isDone = try('APPEND', keys[index], entry) == size + width
          end
        end
      elseif mode == READ and size > ENTRIES_START and not listsOnly then
        isDone = read('<H', tail, MARK_POSITION) == MARK and read('<I6', tail, BLOCKED_POSITION) == 0
      end
      if not isDone then
        left = left or {}
        left[index] = listsOnly or tail or true
      end
    end
    last, position = last + keyCount, windowsAt + windowBytes
  end
end
