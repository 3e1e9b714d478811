-- The rules on the compact layout. src/account.rs applies the same ones in memory.

local function loadLive()
  load()
  if count > 0 and oldest <= now - longest then
    expireBefore(now - longest + 1)
  end
end

-- The wait until the cost fits a window that holds `units` and frees its oldest in `resetMs`.
local function waitFor(window, units, resetMs)
  local room = limits[window] - cost
  if room < 0 then
    return NEVER
  elseif units <= room then
    return 0
  elseif units == room + 1 then
    return resetMs
  end
  return entry(findRoom(room)) + spans[window] - now
end

local function answerDenial(at)
  local wait, deciding = 0, -1
  for window = 1, windowCount do
    local usage = at + 2 * window
    local own = waitFor(window, answers[usage + 2], answers[usage + 3])
    if own > wait then
      wait, deciding = own, window - 1
    end
  end
  answers[at + 1] = blockedUntil > now and BLOCKED or DENIED
  answers[at + 2], answers[at + 3] = max(wait, blockedUntil - now), deciding
end

local function decide()
  loadLive()
  local out, at = answers, answered
  local allowed = blockedUntil <= now
  out[at + 1], out[at + 2], out[at + 3] = ALLOWED, 0, 0
  for window = 1, windowCount do
    local span, units, first = spans[window], count, oldest
    if units > 0 and first <= now - span then
      units, first = usageFrom(now - span + 1, true)
    end
    allowed = allowed and units + cost <= limits[window]
    out[at + 2 * window + 2] = units
    out[at + 2 * window + 3] = units > 0 and first + span - now or 0
  end

  local startsBlock = not allowed and blockMs > 0 and operation ~= PEEK and blockedUntil <= now
  if startsBlock then
    blockedUntil, stateChanged = now + blockMs, true
  end
  if
    operation == CONSUME and allowed and cost > 0
    or operation == ATTEMPT and count < max(unpack(limits, 1, windowCount)) + DENIAL_ALLOWANCE
  then
    local time = logHit()
    out[at + 2], out[at + 3] = generation, time
    for window = 1, windowCount do
      local usage = at + 2 * window + 2
      if out[usage] == 0 then
        out[usage + 1] = time + spans[window] - now
      end
      out[usage] = out[usage] + cost
    end
  elseif startsBlock then
    save()
  end
  if not allowed then
    answerDenial(at)
  end
  answered = at + 3 + 2 * windowCount
end

local function compactOperation()
  if operation == REFUND then
    loadLive()
    answer(generation == hitGeneration and refundHit(hitTime, cost) or 0)
  elseif operation == BLOCK then
    loadLive()
    blockedUntil, stateChanged = max(blockedUntil, now + blockMs), true
    save()
    answer(0)
  else
    -- Loading first refuses a value that is not ours.
    load()
    call('DEL', key)
    answer(0)
  end
end
