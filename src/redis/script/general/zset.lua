-- The same rules on a plain sorted set of hits scored in milliseconds, which other code shares.
-- It has one window and a cost of 1.

-- Redis would print a large number with an exponent, which its own commands refuse.
local function digits(number)
  return string.format('%d', number)
end

local function member(time, unique)
  return digits(time) .. '-' .. digits(unique)
end

local function decideOnZset()
  local limit, cutoff = limits[1], digits(now - longest)
  local units = call('ZCOUNT', key, '(' .. cutoff, '+inf')
  local allowed = units < limit
  if operation == CONSUME and allowed or operation == ATTEMPT and units < limit + DENIAL_ALLOWANCE then
    -- Code that uses the time as the member merges hits of one millisecond. Ours never merge.
    call('ZADD', key, digits(now), member(now, nonce))
    call('PEXPIRE', key, digits(longest + 1000))
    call('ZREMRANGEBYSCORE', key, '-inf', cutoff)
    units = units + 1
  end

  local function untilExpiry(rankFromNewest)
    local rank = digits(-rankFromNewest)
    return math.ceil(call('ZRANGE', key, rank, rank, 'WITHSCORES')[2] + longest - now)
  end
  local resetMs = units > 0 and untilExpiry(units) or 0
  answer(allowed and ALLOWED or DENIED)
  answer(allowed and nonce or limit > 0 and untilExpiry(limit) or NEVER)
  answer(allowed and now or 0)
  answer(units)
  answer(resetMs)
end

local function zsetOperation()
  if operation == REFUND then
    answer(hitTime > now - longest and call('ZREM', key, member(hitTime, hitGeneration)) or 0)
  else
    -- Unlike DEL, this refuses a value that is not a sorted set.
    call('ZREMRANGEBYSCORE', key, '-inf', '+inf')
    answer(0)
  end
end
