-- The bucket, for the general code. A request's limit is the burst, and its parameter the rate.

local floor = math.floor

-- The quotient and remainder of (a * b + c) / divisor, for `b` under 2^36 and the others under 2^41. The
-- product can be far beyond what a double holds exactly, so `b` is taken 9 bits at a time. The quotient is
-- gathered in two halves, so that one over 2^53 is rounded only once.
local function mulDiv(a, b, c, divisor)
  local high, low, rest = 0, 0, 0
  for shift = 27, 0, -9 do
    local dividend = rest * 512 + a * (floor(b / 2 ^ shift) % 512) + (shift == 0 and c or 0)
    rest = dividend % divisor
    local digit = (dividend - rest) / divisor
    high, low = high * 512 + floor(digit / 2 ^ 23), low * 512 + digit % 2 ^ 23
  end
  return high * 2 ^ 23 + low, rest
end

local function timeToReturn(bucket, request, units)
  local rate = request.parameters[1]
  return rate == 0 and math.huge or mulDiv(units, bucket.longest, rate - 1 - bucket.parts, rate) + (bucket.at - now)
end

local rule = {}
rules[BUCKET] = rule

function rule.clear(bucket)
  bucket.count, bucket.parts, bucket.at, bucket.since = 0, 0, now, now
end

function rule.load(bucket, isResetting)
  local value = bucket.value
  refuseForeign(bucket, BUCKET_MARK)
  if not value or isResetting then
    bucket.generation, bucket.blockedUntil, bucket.rate = 0, 0, 0
    return rule.clear(bucket)
  end
  local _
  _, bucket.generation, bucket.since, bucket.blockedUntil, bucket.at, bucket.rate, bucket.count, bucket.parts =
    struct.unpack(BUCKET_FIELDS, value)
  assert(#value == BUCKET_BYTES and bucket.parts < bucket.longest, 'no bucket')
end

function rule.advance(bucket, request)
  local span, elapsed = bucket.longest, math.max(0, now - bucket.at)
  local units, parts = mulDiv(bucket.rate, elapsed % span, bucket.parts, span)
  units = units + floor(elapsed / span) * bucket.rate
  if units >= bucket.count then
    rule.clear(bucket)
  else
    bucket.count, bucket.parts, bucket.at = bucket.count - units, parts, bucket.at + elapsed
  end
  -- A denial sets the rate too, or the wait that it gives would not come true.
  local rate, operation = request.parameters[1], request.operation
  if bucket.count == 0 then
    bucket.rate = rate
  elseif rate ~= bucket.rate and (operation == CONSUME or operation == CHECK) and request.cost > 0 then
    bucket.rate, bucket.isChanged = rate, true
  end
end

function rule.usage(bucket, request)
  -- In debt, it takes more than one unit until any is at hand.
  local units = 1 + math.max(0, bucket.count - math.max(1, request.limits[1]))
  return bucket.count, bucket.count > 0 and timeToReturn(bucket, request, units) or 0
end

function rule.wait(bucket, request, _, count, _, room)
  return timeToReturn(bucket, request, count - room)
end

function rule.charge(bucket, _, units)
  bucket.count = bucket.count + units
  return bucket.at
end

function rule.refund(bucket, time, units)
  local taken = time < bucket.since and 0 or math.min(units, bucket.count)
  bucket.count, bucket.isChanged = bucket.count - taken, bucket.isChanged or taken > 0
  if bucket.count == 0 then
    rule.clear(bucket)
  end
  return taken
end

function rule.save(bucket)
  if bucket.count == 0 and bucket.gate == 0 then
    return run(bucket, 'DEL', bucket.key)
  end
  local fullAt = bucket.count == 0 and now or bucket.at + (bucket.count * bucket.longest - bucket.parts) / bucket.rate
  local deadline = math.min(math.max(fullAt, bucket.closedUntil), LAST_DEADLINE - 1)
  deadline = deadline - deadline % BUCKET_STEP_MS + BUCKET_STEP_MS
  run(bucket, 'SET', bucket.key, struct.pack(BUCKET_FIELDS, BUCKET_MARK, bucket.generation, bucket.since, bucket.gate,
    bucket.at, bucket.rate, bucket.count, bucket.parts), 'PXAT', digits(deadline + EXPIRY_MARGIN_MS))
end
