-- Decides a batch of calls on plain sorted sets of hits, scored in milliseconds, which other code
-- shares. A set has one window and a cost of 1. KEYS, ARGV and the reply are as in decide.lua.

--#include clock
--#include common/command.lua

local nonce, _, _, _, accountCount, callsAt = struct.unpack(PREAMBLE, argument)

--#include general/calls.lua

local function member(time, unique)
  return digits(time) .. '-' .. digits(unique)
end

local function decide(key, request, unique)
  local operation, limit, span = request.operation, request.limits[1], request.longest
  local cutoff = digits(now - span)
  local units = call('ZCOUNT', key, '(' .. cutoff, '+inf')
  local allowed = units < limit
  if operation == CONSUME and allowed or operation == ATTEMPT and units < limit + DENIAL_ALLOWANCE then
    -- With the time alone as the member, hits of one millisecond would merge.
    call('ZADD', key, digits(now), member(now, unique))
    call('PEXPIRE', key, digits(span + 1000))
    call('ZREMRANGEBYSCORE', key, '-inf', cutoff)
    units = units + 1
  end

  local function untilExpiry(rankFromNewest)
    local rank = digits(-rankFromNewest)
    return math.ceil(call('ZRANGE', key, rank, rank, 'WITHSCORES')[2] + span - now)
  end
  local resetMs = units > 0 and untilExpiry(units) or 0
  if allowed then
    return { ALLOWED, operation == CONSUME and unique or NO_CHARGE, now, 0, NO_WINDOW, 0, limit, units, resetMs }
  end
  return { DENIED, NO_CHARGE, now, limit > 0 and untilExpiry(limit) or math.huge, 0, 0, limit, units, resetMs }
end

local function perform(key, request, unique)
  if request.operation <= PEEK then
    return decide(key, request, unique)
  elseif request.operation == REFUND then
    local counts = request.hitTime > now - request.longest
    return { counts and call('ZREM', key, member(request.hitTime, request.generation)) or 0 }
  elseif request.operation == BACKFILL then
    -- The caller names the member, so a repeat adds nothing.
    call('ZADD', key, 'NX', digits(now + request.offsetMs), member(request.hitTime, request.generation))
    call('PEXPIRE', key, digits(request.longest + 1000))
    return { request.hitTime }
  end
  -- Unlike DEL, this refuses a value that is not a sorted set.
  call('ZREMRANGEBYSCORE', key, '-inf', '+inf')
  return { 0 }
end

--#include general/each-call.lua
