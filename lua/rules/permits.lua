-- Takes, renews and frees permits. An id's key is a sorted set of tokens, each scored by its lease's end.
-- An abandoned token has that score negated. KEYS, ARGV and the reply are as in decide.lua.
--
--   ACQUIRE   takes a permit if fewer than the limit are held
--   CLAIM     takes one, however many are held
--   RENEW     extends a lease that has not ended
--   RELEASE   frees one
--   ABANDON   frees one, and bars its token from a command that is still on its way
--   LEAVE     gives up a waiter's place
--
-- Running any of them twice does no harm. The answer is the number of permits held afterwards, negated
-- unless the token is among them, and then the time.

--#include clock
--#include common/command.lua

local nonce, _, _, accountCount = struct.unpack(PREAMBLE, argument)

--#include general/calls.lua

--#include common/place.lua

-- A place is three members. `place` is scored by its end, so a release that knows no places takes it for a permit.
-- `ticket` and `limit` are the holder's, and are scored this far below 0, where nothing counts or removes them.
local FAR_BELOW = 2 ^ 46

local sets = {}

local function readPlace(key)
  local function field(name)
    return -FAR_BELOW - (call('ZSCORE', key, name) or 0)
  end
  return call('ZSCORE', key, 'place') and { ticket = field('ticket'), limit = field('limit') }
end

local function open(key, leaseMs)
  call('ZREMRANGEBYSCORE', key, -now, now)
  local lifeMs = math.max(leaseMs, call('PTTL', key))
  -- A user who may not set an expiry is stopped here, before anything is added.
  call('PEXPIRE', key, lifeMs)
  local count = call('ZCOUNT', key, 0, '+inf')
  local place = count > 0 and readPlace(key)
  sets[key] = { lifeMs = lifeMs, count = place and count - 1 or count, place = place }
  return sets[key]
end

local function holdPlace(key, set, ticket, limit)
  local lifeMs = PLACE_RENEWAL_MS + PLACE_GRACE_MS
  call('ZADD', key, digits(now + lifeMs), 'place', digits(-FAR_BELOW - ticket), 'ticket', digits(-FAR_BELOW - limit), 'limit')
  set.place, set.lifeMs = { ticket = ticket, limit = limit }, math.max(set.lifeMs, lifeMs)
  call('PEXPIRE', key, set.lifeMs)
end

local function perform(key, request)
  local operation, leaseMs, limit, ticket = request.operation, request.longest, request.limits[1], request.generation
  local set = sets[key] or open(key, leaseMs)
  local isInTurn = ticket > 0 and (not set.place or ticket <= set.place.ticket)
  -- Those behind the place leave a permit for its holder.
  local room = set.place and not isInTurn and math.min(limit, set.place.limit - 1) or limit
  local token = string.format('%x-%x', request.parameters[1], request.parameters[2])
  local score = tonumber(call('ZSCORE', key, token)) or 0
  local others = score > 0 and set.count - 1 or set.count
  local holds = false
  if operation == RELEASE then
    call('ZREM', key, token)
  elseif operation == ABANDON then
    call('ZADD', key, digits(-now - leaseMs), token)
  elseif score > 0 or score == 0 and (operation == CLAIM or operation == ACQUIRE and others < room) then
    holds = call('ZADD', key, digits(now + leaseMs), token)
  end
  -- A key without other permits may be new. This comes after each call, since Redis may refuse the next.
  if (holds or operation == ABANDON) and (others == 0 or leaseMs > set.lifeMs) then
    set.lifeMs = math.max(set.lifeMs, leaseMs)
    call('PEXPIRE', key, set.lifeMs)
  end
  set.count = holds and others + 1 or others

  if isInTurn and operation == ACQUIRE and not holds then
    holdPlace(key, set, ticket, limit)
  elseif isInTurn and set.place then
    call('ZREM', key, 'place', 'ticket', 'limit')
    set.place = false
  end
  return { holds and set.count or -set.count, now }
end

--#include general/each-call.lua
