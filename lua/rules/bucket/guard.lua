-- Charges the buckets whose calls are plain, and leaves the others to the general code. Rust works out the
-- answers from the value as it was read. Most calls end here, so it is one loop over locals.

local last, position, usualDeadline, usualText = 0, GUARDS_START, nil, nil
while last < accountCount do
  local keyCount, rule, mode, units, _, rate, span, burst, _, nextAt, restAt = read(GUARD, argument, position)

  for index = last + 1, rule == BUCKET and last + keyCount or 0 do
    if listsOnly then
      reply[index] = call('MGET', keys[index])[1]
    end
    local value, isDone = reply[index], mode ~= GENERAL
    local generation, since, count, parts, oldDeadline = nonce + index, now, 0, 0, nil
    if value and #value == BUCKET_BYTES then
      local mark, ownGeneration, ownSince, blockedUntil, at, ownRate, ownCount, ownParts = read(BUCKET_FIELDS, value)
      isDone = isDone and mark == BUCKET_MARK and ownParts < span
        and blockedUntil == 0 and (mode == READ or at <= now and ownRate == rate and rate > 0)
      local gained = ownParts + (now - at) * rate
      -- Beyond 2^52 the sum is rounded, but a whole unit's margin still shows that the bucket is full.
      if gained < 2 ^ 52 and gained < ownCount * span then
        parts = gained % span
        generation, since, count = ownGeneration, ownSince, ownCount - (gained - parts) / span
      elseif gained >= 2 ^ 52 and gained < (ownCount + 1) * span then
        isDone = isDone and mode == READ
      end
      oldDeadline = at + (ownCount * span - ownParts) / rate
    elseif value or rate == 0 then
      isDone = false
    end

    local charged = units
    if count + units > burst then
      -- Each of the calls costs the same, unless all must fit.
      isDone, charged = isDone and mode <= SOME, burst - count - (burst - count) % (units / argument:byte(restAt))
    end
    if isDone and mode ~= READ and charged > 0 then
      count = count + charged
      local bytes = pack(BUCKET_FIELDS, BUCKET_MARK, generation, since, 0, now, rate, count, parts)
      local deadline = now + (count * span - parts) / rate
      deadline = deadline - deadline % BUCKET_STEP_MS
      if mode == GROUPED then
        -- MGET shows a key of another type as missing.
        isDone, held = value or not try('LINDEX', keys[index], '0'), held or {}
        local text = string.format('%d', math.min(deadline + BUCKET_STEP_MS, LAST_DEADLINE) + EXPIRY_MARGIN_MS)
        held[index] = isDone and { SET, bytes, text, value or true } or nil
      elseif oldDeadline and deadline == oldDeadline - oldDeadline % BUCKET_STEP_MS then
        -- It costs half as much as SET. If an ACL forbids it, the general code takes over.
        isDone = try('SETRANGE', keys[index], '0', bytes) == BUCKET_BYTES
      else
        if deadline ~= usualDeadline then
          usualDeadline = deadline
          usualText = string.format('%d', math.min(deadline + BUCKET_STEP_MS, LAST_DEADLINE) + EXPIRY_MARGIN_MS)
        end
        -- MGET shows a key of another type as missing, and NX leaves it alone.
        local result = try('SET', keys[index], bytes, 'PXAT', usualText, value and 'XX' or 'NX')
        isDone = result and result.ok
      end
    elseif isDone and not value then
      isDone = not try('LINDEX', keys[index], '0')
    end
    if not isDone then
      left, groupsFit = left or {}, groupsFit and mode ~= GROUPED
      left[index] = value or true
    end
  end
  last, position = last + keyCount, nextAt
end
