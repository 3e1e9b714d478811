-- Decides everyday calls, a consume or an isAllowed with a cost, from `index` to `last`. At anything
-- out of the ordinary it returns before that call's first write, and general/ takes the call.
--
-- It is one loop over locals, since each instruction here is a percent of Redis's work.

local function takeShortcut(last)
  local keys, strings, now, cost, longest, out = KEYS, strings, now, cost, longest, answers
  for position = index, last do
    index = position
    local key, value = keys[position], strings[position]
    if value == STALE then
      value = call('MGET', key)[1]
    end
    local tail = value or call('LINDEX', key, '-1')
    local time, count, newest, covered = stamp, 0, 0, 0
    local mark, generation, blockedUntil, oldest, carried, start, timeBytes, unitBytes, through
    local head, kept, mustTrim

    if tail then
      if #tail <= ENTRIES_START then
        return
      end
      mark, generation, blockedUntil, oldest, carried, start, timeBytes, unitBytes =
        read('<HI6I6I6I6I6BB', tail, MARK_POSITION)
      if mark ~= MARK or blockedUntil > now then
        return
      elseif timeBytes ~= usualTimeBytes or unitBytes ~= usualUnitBytes then
        usualTimeBytes, usualUnitBytes, format = timeBytes, unitBytes, entryFormat(timeBytes, unitBytes)
        timeCapacity, unitCapacity = 256 ^ timeBytes, 256 ^ unitBytes
        fullStringBytes = math.max(FULL_STRING_BYTES, FULL_STRING_ENTRIES * (timeBytes + unitBytes))
      end
      newest, through = read(format, tail, #tail + 1 - timeBytes - unitBytes)
      newest = start + newest
      covered = newest + longest
      if covered > now then
        count = (carried + through) % WRAP
        if oldest + longest <= now and count > 0 then
          head, kept, count, oldest, mustTrim = expire(key, tail, through, now - longest + 1)
          if not head then
            return
          end
        end
      end
    end
    if count == 0 then
      generation, oldest = firstNonce + position, time
    elseif newest > time then
      time = newest
    end

    -- The answer as if the call were allowed.
    local verdict, at, wait, deciding = answered + 1, answered + 3
    out[verdict], out[verdict + 1], out[at] = ALLOWED, generation, time
    for window = 1, windowCount do
      local span, units, first = spans[window], count, oldest
      if first + span <= now then
        if newest + span <= now then
          units, first = 0, time
        else
          units, first = recentUsage(key, tail, start, through, now - span + 1)
          if not units then
            return
          end
        end
      end
      units, at = units + cost, at + 2
      out[at - 1], out[at] = units, first + span - now
      if units > limits[window] then
        -- The wait is known without a search only if the oldest hit is sure to make room.
        if units > limits[window] + 1 or units == cost or operation ~= CONSUME or blockMs > 0 then
          return
        elseif out[at] > (wait or 0) then
          wait, deciding = out[at], window - 1
        end
      end
    end

    if wait then
      out[verdict], out[verdict + 1], out[verdict + 2] = DENIED, wait, deciding
      for usage = verdict + 3, at, 2 do
        out[usage] = out[usage] - cost
        out[usage + 1] = out[usage] > 0 and out[usage + 1] or 0
      end
    elseif count == 0 then
      local state = pack(STATE, 1, 1, 0, 0, 0, MARK, generation, 0, time, 0)
      store(key, value, tail, state .. newBlock(time, 0), nil, true, time + longest, covered)
    elseif #tail - (kept and kept - 1 or ENTRIES_START) >= (value and fullStringBytes or FULL_BYTES)
      and time > newest
    then
      local full = head and head .. sub(tail, kept) or tail
      store(key, value, tail, nextTail(full, count, through, time), sub(full, STATE_BYTES + 1), mustTrim,
        time + longest, covered)
    elseif time - start >= timeCapacity or through + cost >= unitCapacity then
      return
    else
      local entry = pack(format, time - start, through + cost)
      if head or time == newest or time - newest > -covered % expiryStep then
        -- Hits of one time share an entry.
        local entries = sub(tail, kept or 1, time == newest and -#entry - 1 or -1)
        store(key, value, tail, (head or '') .. entries .. entry, nil, mustTrim, time + longest, covered)
      elseif value then
        call('APPEND', key, entry)
      else
        call('LSET', key, '-1', tail .. entry)
      end
    end
    answered = at
  end
  index = last + 1
end
