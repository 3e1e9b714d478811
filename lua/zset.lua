-- Decides a batch of calls on plain sorted sets of hits, scored in milliseconds, which other code
-- shares. A set has one window and a cost of 1. KEYS, ARGV and the reply are as in log.lua.

--#include clock

local nonce, _, _, logCount, callsAt = struct.unpack('<dBBBH', ARGV[1])

--#include common/calls.lua

local function member(time, unique)
  return digits(time) .. '-' .. digits(unique)
end

local function decide(key, request, unique)
  local operation, limit, span = request.operation, request.limits[1], request.longest
  local cutoff = digits(now - span)
  local units = call('ZCOUNT', key, '(' .. cutoff, '+inf')
  local allowed = units < limit
  if operation == CONSUME and allowed or operation == ATTEMPT and units < limit + DENIAL_ALLOWANCE then
    -- Code that uses the time as the member merges hits of one millisecond. Ours never merge.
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
    return { ALLOWED, unique, now, 0, units, resetMs }
  end
  return { DENIED, limit > 0 and untilExpiry(limit) or math.huge, 0, 0, units, resetMs }
end

local function perform(key, request, unique)
  if request.operation <= PEEK then
    return decide(key, request, unique)
  elseif request.operation == REFUND then
    local counts = request.hitTime > now - request.longest
    return { counts and call('ZREM', key, member(request.hitTime, request.generation)) or 0 }
  elseif request.operation == BACKFILL then
    -- The caller names the member, so a repeat adds nothing. `blockMs` has the hit's age.
    call('ZADD', key, 'NX', digits(now - request.blockMs), member(request.hitTime, request.generation))
    call('PEXPIRE', key, digits(request.longest + 1000))
    return { request.hitTime }
  end
  -- Unlike DEL, this refuses a value that is not a sorted set.
  call('ZREMRANGEBYSCORE', key, '-inf', '+inf')
  return { 0 }
end

local answers, reply = {}, {}
for index = 1, logCount do
  answers[index] = {}
end
for _, item in ipairs(readCalls(ARGV[1], callsAt, answers)) do
  local ok, result = pcall(perform, KEYS[item.index], item.request, nonce + item.number)
  if ok then
    for _, number in ipairs(result) do
      table.insert(answers[item.index], number)
    end
  else
    reply[item.index] = { 0, type(result) == 'table' and result.err or result }
  end
end
for index = 1, logCount do
  reply[index] = reply[index] or packAnswers(answers[index])
end
reply[logCount + 1] = struct.pack('<I6I6', nonce, now)
return reply
