-- The quota, for the general code. A request's parameters are its limit and four boundaries in a row.

--#include rules/quota/period.lua

local rule = {}
rules[QUOTA] = rule

function rule.clear(quota)
  quota.current, quota.isOpen, quota.previous, quota.count = false, false, false, 0
  quota.credits, quota.creditsUntil, quota.generation = 0, 0, quota.nonce
end

function rule.load(quota, isResetting)
  local value = quota.value
  refuseForeign(quota, QUOTA_MARK)
  -- A new period starts from a count of 0, and yet the old one's charges can still be refunded.
  quota.keepsGeneration, quota.blockedUntil = true, 0
  rule.clear(quota)
  if not value or isResetting and #value ~= QUOTA_BYTES then
    return
  end
  assert(#value == QUOTA_BYTES, 'no quota')
  local _
  _, quota.blockedUntil, quota.creditsUntil, quota.credits = struct.unpack(QUOTA_HEAD, value)
  quota.current = periodOf(struct.unpack(PERIOD_FIELDS, value, 21))
  quota.previous = periodOf(struct.unpack(PERIOD_FIELDS, value, 63))
  quota.generation, quota.isOpen = struct.unpack('<I6', value, 105), quota.current and true
end

function rule.advance(quota, request)
  if quota.creditsUntil <= now then
    quota.credits = 0
  end
  if quota.isOpen and quota.current.endsAt <= now then
    quota.previous, quota.isOpen = quota.current, false
  end
  quota.previous = forgottenAt(quota, quota.previous) > now and quota.previous
  if not quota.isOpen then
    quota.current = (request.operation <= CHECK or request.operation == SET_USAGE) and following(quota, request, now)
  end
  quota.count = quota.current and quota.current.count or 0
end

function rule.usage(quota)
  return quota.current.count, quota.current.endsAt - now
end

function rule.allowance(quota, limit)
  local period = quota.current
  return math.max(limit, quota.credits > 0 and period.count or math.min(period.count, limit + period.paid)) + quota.credits
end

function rule.wait(quota, request, _, _, resetMs)
  local lasting = quota.creditsUntil > quota.current.endsAt and quota.credits or 0
  return request.cost <= request.limits[1] + lasting and resetMs or math.huge
end

function rule.charge(quota, request, units)
  local time = request.operation == OVERDRAW and request.hitTime or now + request.offsetMs
  if request.operation == CONSUME then
    quota.isOpen, time = true, math.max(now, quota.current.start)
  else
    openLate(quota, request, time)
  end
  local period = periodAt(quota, time)
  if not period then
    return nil
  elseif request.operation ~= OVERDRAW then
    period.limit = request.parameters[1]
  elseif period == quota.current then
    period.limit = math.max(period.limit, request.parameters[1])
  end
  local paid = math.min(quota.credits, math.max(0, units - math.max(0, period.limit - period.count)))
  period.count, period.paid, quota.credits = period.count + units, period.paid + paid, quota.credits - paid
  return time
end

function rule.refund(quota, time, units)
  local period = periodAt(quota, time)
  if not period then
    return 0
  end
  local taken = math.min(units, period.count)
  local repaid = math.min(taken, period.paid)
  period.count, period.paid, quota.credits = period.count - taken, period.paid - repaid, quota.credits + repaid
  quota.isChanged = quota.isChanged or taken > 0
  return taken
end

function rule.adjust(quota, request)
  local operation, cost, period = request.operation, request.cost, quota.current
  if operation == RESTART then
    quota.current, quota.isOpen, quota.blockedUntil, quota.generation = false, false, 0, quota.generation + 1
    if quota.previous then
      quota.previous.nextEnd = 0
    end
  elseif operation == SET_USAGE then
    quota.isOpen, period.limit, period.count, period.paid = true, request.parameters[1], cost, math.min(period.paid, cost)
  elseif operation == GRANT then
    quota.credits, quota.creditsUntil = math.min(MAX_HELD, quota.credits + cost), now + CREDIT_LIFE_MS
  else
    period = periodAt(quota, request.hitTime) or { alerted = cost }
    local before = period.alerted
    period.alerted = math.max(before, cost)
    return before
  end
  return 0
end

function rule.report(quota, answers)
  appendAll(answers, { now, quota.credits, quota.isOpen and 1 or 0, fieldsOf(quota.current) })
  appendAll(answers, { fieldsOf(quota.previous) })
end

function rule.save(quota)
  local current = quota.isOpen and quota.current
  local deadline = math.max(forgottenAt(quota, current or quota.previous), quota.closedUntil,
    quota.credits > 0 and quota.creditsUntil or 0)
  if deadline <= now then
    return run(quota, 'DEL', quota.key)
  end
  local value = struct.pack(QUOTA_HEAD, QUOTA_MARK, quota.gate, quota.creditsUntil, quota.credits)
    .. struct.pack(PERIOD_FIELDS, fieldsOf(current))
    .. struct.pack(PERIOD_FIELDS, fieldsOf(quota.previous))
    .. struct.pack('<I6', quota.generation)
  run(quota, 'SET', quota.key, value, 'PXAT', digits(deadline + EXPIRY_MARGIN_MS))
end
