-- Takes, renews and frees permits. An id's key is a sorted set of tokens, each scored by its lease's end.
-- An abandoned token has that score negated. KEYS, ARGV and the reply are as in decide.lua.
--
--   ACQUIRE   takes a permit if fewer than the limit are held
--   CLAIM     takes one, however many are held
--   RENEW     extends a lease that has not ended
--   RELEASE   frees one
--   ABANDON   frees one, and bars its token from a command that is still on its way
--
-- Running any of them twice does no harm. The answer is the number of permits held afterwards, negated
-- unless the token is among them.

--#include clock
--#include common/command.lua

local nonce, _, _, _, accountCount, callsAt = struct.unpack(PREAMBLE, argument)

--#include general/calls.lua

local sets = {}

local function open(key, leaseMs)
  call('ZREMRANGEBYSCORE', key, -now, now)
  local lifeMs = math.max(leaseMs, call('PTTL', key))
  -- A user who may not set an expiry is stopped here, before anything is added.
  call('PEXPIRE', key, lifeMs)
  sets[key] = { lifeMs = lifeMs, count = call('ZCOUNT', key, 0, '+inf') }
  return sets[key]
end

local function perform(key, request)
  local operation, leaseMs = request.operation, request.longest
  local set = sets[key] or open(key, leaseMs)
  local token = string.format('%x-%x', request.parameters[1], request.parameters[2])
  local score = tonumber(call('ZSCORE', key, token)) or 0
  local others = score > 0 and set.count - 1 or set.count
  local holds = false
  if operation == RELEASE then
    call('ZREM', key, token)
  elseif operation == ABANDON then
    call('ZADD', key, digits(-now - leaseMs), token)
  elseif score > 0 or score == 0 and (operation == CLAIM or operation == ACQUIRE and others < request.limits[1]) then
    holds = call('ZADD', key, digits(now + leaseMs), token)
  end
  set.count, set.lifeMs = holds and others + 1 or others, math.max(set.lifeMs, leaseMs)
  -- After each call, since Redis may refuse the next.
  call('PEXPIRE', key, set.lifeMs)
  return { holds and set.count or -set.count }
end

--#include general/each-call.lua
