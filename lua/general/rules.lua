-- What each operation does to a log, and what it answers. src/engine/account.rs has the same rules.

-- Overdrafts stop here, which keeps a log's totals exact.
local MAX_HELD = 2e12
-- In the refund of a hit whose writer learnt only its time.
local ANY_GENERATION = 0

-- A charge ahead is a CONSUME whose `hitTime` says how far ahead it is logged. A BACKFILL has its
-- hit's age in `blockMs`.
local function stampOf(request)
  local operation = request.operation
  local time = operation == CONSUME and now + request.hitTime or operation == BACKFILL and now - request.blockMs or now
  return time + -time % request.slice
end

-- Whether the request fits, and an answer that has each window's count and reset time.
local function measure(log, request)
  local fits, answer = log.blockedUntil <= now, { ALLOWED, NO_CHARGE, now, 0, 0, 0 }
  for window, span in ipairs(request.spans) do
    local units, oldest = log.count, log.oldest
    if units > 0 and oldest <= now - span then
      units, oldest = usageFrom(log, now - span + 1, true)
    end
    fits = fits and units + request.cost <= request.limits[window]
    answer[2 * window + 3], answer[2 * window + 4] = units, units > 0 and oldest + span - now or 0
  end
  return fits, answer
end

-- The longest wait until the cost fits, and the index of its window from 0.
local function longestWait(log, request, answer)
  local longest, deciding = 0, -1
  for window, span in ipairs(request.spans) do
    local room, units, wait = request.limits[window] - request.cost, answer[2 * window + 3], 0
    if room < 0 then
      wait = math.huge
    elseif units == room + 1 then
      wait = answer[2 * window + 4]
    elseif units > room then
      wait = entry(find(log, leavesAtMost, room)) + span - now
    end
    if wait > longest then
      longest, deciding = wait, window - 1
    end
  end
  return longest, deciding
end

local function decide(log, request, operation)
  local allowed, answer = measure(log, request)
  if operation == CONSUME and allowed then
    answer[2] = log.generation
  end
  if
    operation == CONSUME and allowed and request.cost > 0
    or operation == ATTEMPT and log.count < max(unpack(request.limits)) + DENIAL_ALLOWANCE
  then
    answer[3] = logHit(log, stampOf(request), request.cost)
    answer[2] = log.generation
    for window, span in ipairs(request.spans) do
      local usage = 2 * window + 3
      answer[usage + 1] = answer[usage] == 0 and answer[3] + span - now or answer[usage + 1]
      answer[usage] = answer[usage] + request.cost
    end
  end
  if not allowed then
    answer[1] = log.blockedUntil > now and BLOCKED or DENIED
    if answer[1] == DENIED and request.blockMs > 0 and operation ~= PEEK then
      answer[1], log.blockedUntil, log.isChanged = BLOCK_STARTED, now + request.blockMs, true
    end
    local wait, deciding = longestWait(log, request, answer)
    answer[4] = max(0, log.blockedUntil - now)
    answer[2], answer[3] = max(wait, answer[4]), deciding
  end
  return answer
end

-- Returns the units refunded or overdrawn, the time of a backfilled hit, or 1 for a block that was lifted.
local function change(log, request)
  local operation, result = request.operation, 0
  if operation == REFUND then
    local isSameLog = request.generation == log.generation or request.generation == ANY_GENERATION
    return isSameLog and refundHit(log, request.hitTime, request.cost) or 0
  elseif operation == OVERDRAW then
    result = min(request.cost, MAX_HELD - log.count)
    return result > 0 and logHit(log, stampOf(request), result) and result or 0
  elseif operation == BACKFILL then
    local units = min(request.cost, MAX_HELD - log.count)
    return units > 0 and logHit(log, stampOf(request), units) or 0
  elseif operation == BLOCK then
    log.blockedUntil = max(log.blockedUntil, now + request.blockMs)
  elseif operation == UNBLOCK and log.blockedUntil <= now then
    return 0
  elseif operation == UNBLOCK then
    log.blockedUntil, result = 0, 1
  else
    log.blockedUntil = 0
    clearHits(log)
  end
  log.isChanged = true
  return result
end
