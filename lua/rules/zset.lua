-- Decides a batch of calls on plain sorted sets of hits, scored in milliseconds, which other code
-- shares. A set has one window and a cost of 1. KEYS, ARGV and the reply are as in decide.lua.

--#include clock
--#include common/command.lua

local nonce, _, _, accountCount = struct.unpack(PREAMBLE, argument)

--#include general/calls.lua

--#include common/place.lua

-- A place is a member `place-<ticket>`, which every program takes for a hit that is about to expire. Its score
-- is half a millisecond past one of these steps, where it can be found among any number of hits.
local PLACE_STEP_MS = 1000
-- How soon those whom the place keeps out ask again, since it goes before it expires.
local BEHIND_PLACE_MS = 100

local function placeScore(time)
  return digits(time + -time % PLACE_STEP_MS) .. '.5'
end

-- Removes the place, unless an earlier ticket has it.
local function takeTurn(key, request)
  for ahead = 0, PLACE_RENEWAL_MS + PLACE_GRACE_MS, PLACE_STEP_MS do
    local score = placeScore(now - request.longest + ahead)
    local name = call('ZRANGE', key, score, score, 'BYSCORE', 'LIMIT', '0', '1')[1]
    local ticket = name and tonumber(name:match('^place%-(%d+)$'))
    if ticket then
      return request.generation <= ticket and call('ZREM', key, name)
    end
  end
  return true
end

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
    local name, score = unpack(call('ZRANGE', key, rank, rank, 'WITHSCORES'))
    return math.min(math.ceil(score + span - now), name:find('^place%-') and BEHIND_PLACE_MS or math.huge)
  end
  local resetMs = units > 0 and untilExpiry(units) or 0
  if allowed then
    return { ALLOWED, operation == CONSUME and unique or NO_CHARGE, now, 0, NO_WINDOW, 0, limit, units, resetMs }
  end
  return { DENIED, NO_CHARGE, now, limit > 0 and untilExpiry(limit) or math.huge, 0, 0, limit, units, resetMs }
end

local function perform(key, request, unique)
  if request.operation <= PEEK then
    local isInTurn = request.generation > 0 and takeTurn(key, request)
    local answer = decide(key, request, unique)
    if isInTurn and answer[1] == DENIED and request.limits[1] > 0 then
      local score = placeScore(now - request.longest + PLACE_RENEWAL_MS + PLACE_GRACE_MS)
      call('ZADD', key, score, 'place-' .. digits(request.generation))
    end
    return answer
  elseif request.operation == LEAVE then
    return { takeTurn(key, request) and 1 or 0 }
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
