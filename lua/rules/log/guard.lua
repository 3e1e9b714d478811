-- Proves how many of one key's calls fit, and plans the write. It changes nothing and counts only
-- where it must: src/rules/log/snapshot.rs works out the answers from the bytes that it read.

-- The block's running total before its first entry at or after `time`, then that entry's position,
-- time and total. The block's header is at `position`.
local function findEntry(bytes, position, time)
  local read = struct.unpack
  local start, timeBytes, unitBytes = read('<I6BB', bytes, position)
  local format, width, origin = entryFormat(timeBytes, unitBytes), timeBytes + unitBytes, position + HEADER_BYTES
  local low, high, before, found, through = 0, (#bytes + 1 - origin) / width, 0, 0, 0
  while low < high do
    local probe = (low + high - (low + high) % 2) / 2
    local offset, total = read(format, bytes, origin + probe * width)
    if start + offset >= time then
      high, found, through = probe, start + offset, total
    else
      low, before = probe + 1, total
    end
  end
  return before, origin + low * width, found, through
end

-- Returns a plan, the tail, the first block if it was read, the bytes to write, and the key's new
-- deadline if it needs one. With no plan, the key is left to the general code. So it is with FITS, but
-- then a group knows that this key fits.
local function guard(key, known, isString, generation, mode, wanted, cost, stamp, step, windows)
  local longest, limit = windows[1], windows[2]
  local read, tail = struct.unpack, known or call('LINDEX', key, '-1')
  local count, newest, sealed, oldest = 0, 0, 0, now
  local format, start, timeBytes, unitBytes, through
  if tail then
    local _, mark, blockedUntil, carried
    sealed, _, mark, _, blockedUntil, oldest, carried, start, timeBytes, unitBytes =
      read('<I4I4HI6I6I6I6I6BB', tail, SEALED_POSITION)
    -- The field holds a waiter's place, or a block that has ended.
    local needsGeneralCode = blockedUntil > 0 and blockedUntil <= now
    if mark ~= MARK or needsGeneralCode or #tail <= ENTRIES_START or (#tail - ENTRIES_START) % (timeBytes + unitBytes) ~= 0 then
      return
    elseif mode == READ or blockedUntil > now then
      return mode <= SOME and sealed == 0 and NO_WRITE, tail
    end
    format = entryFormat(timeBytes, unitBytes)
    newest, through = read(format, tail, #tail + 1 - timeBytes - unitBytes)
    newest = start + newest
    -- This count takes in the hits that have expired since the last rewrite, so it is an upper bound.
    count = newest + longest > now and (carried + through) % WRAP or 0
  elseif mode == READ then
    return NO_WRITE, tail
  end

  local isStale = count > 0 and oldest + longest <= now
  local room, needsOlderBlocks, firstBlock = limit - count, sealed > 0 and count == 0, nil
  if isStale and sealed > 0 then
    firstBlock = call('LINDEX', key, -sealed - 1)
    local firstStart, ownTime, ownUnits = read('<I6BB', firstBlock)
    local offset, total = read(entryFormat(ownTime, ownUnits), firstBlock, #firstBlock + 1 - ownTime - ownUnits)
    needsOlderBlocks = total == 0 or firstStart + offset + longest <= now
    if room < wanted and not needsOlderBlocks then
      room = room + findEntry(firstBlock, 1, now - longest + 1) - findEntry(firstBlock, 1, oldest)
    end
  elseif isStale and room < wanted then
    room = limit - through + findEntry(tail, STATE_BYTES + 1, now - longest + 1)
  end
  for window = 3, #windows - 1, 2 do
    local cutoff, ownRoom = now - windows[window], windows[window + 1] - count
    if count > 0 and oldest <= cutoff then
      if sealed > 0 and start > cutoff then
        needsOlderBlocks = true
      elseif ownRoom < wanted then
        ownRoom = windows[window + 1] - through + findEntry(tail, STATE_BYTES + 1, cutoff + 1)
      end
    end
    room = ownRoom < room and ownRoom or room
  end

  if room < wanted then
    -- Rust can work out a list's wait only if the expiry of its oldest hit is sure to make room.
    if mode ~= SOME or needsOlderBlocks or sealed > 0 and (cost > 1 or room < 0) then
      return
    elseif room < cost then
      return NO_WRITE, tail, firstBlock
    end
    wanted = room - room % cost
  elseif needsOlderBlocks then
    return FITS
  end

  -- A hit is never logged before an earlier one. A key's deadline moves in steps, so that a busy id
  -- seldom pays for that.
  local time = count > 0 and newest > stamp and newest or stamp
  local deadline = time + longest + -(time + longest) % step
  local plan = (isString or sealed == 0 and not listsOnly) and SET or tail and LSET or RPUSH
  if count == 0 then
    local state = struct.pack(STATE, 1, 1, 0, 0, 0, MARK, generation, 0, time, 0)
    return plan, tail, nil, state .. newBlock(time, wanted, 0, longest), deadline
  elseif time - start >= 256 ^ timeBytes or through + wanted >= 256 ^ unitBytes then
    return FITS
  end

  local width, kept = timeBytes + unitBytes, tail
  local full = sealed > 0 and FULL_BYTES or width > 7 and FULL_LONE_ENTRIES * width or FULL_LONE_BYTES
  deadline = deadline - step >= newest + longest and deadline or nil
  if isStale and sealed == 0 and (deadline or stamp > now or #tail - ENTRIES_START >= full) then
    -- The key is rewritten anyway, or is a counter's, so expired hits go. The last stays for its running total.
    local expired, position, first, total = findEntry(tail, STATE_BYTES + 1, now - longest + 1)
    if expired == 0 or total == expired then
      return FITS
    end
    local _, open, lastRefunded, _, emptiedBlocks, _, ownGeneration = read(STATE, tail)
    kept = struct.pack(STATE, 2, open, lastRefunded, 0, emptiedBlocks, MARK, ownGeneration, 0, first, -expired % WRAP)
      .. tail:sub(STATE_BYTES + 1, ENTRIES_START) .. tail:sub(position - width)
  end

  local entry = struct.pack(format, time - start, through + wanted)
  if time == newest then
    return plan, tail, firstBlock, kept:sub(1, -width - 1) .. entry, deadline
  elseif #kept - ENTRIES_START >= full then
    return FITS
  elseif isString and kept == tail and not deadline then
    return APPEND, tail, nil, entry
  end
  return plan, tail, firstBlock, kept .. entry, deadline
end
