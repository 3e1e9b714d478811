-- One period of one id, as in src/rules/quota/period.rs. A missing one is stored as zeros.

local function fieldsOf(period)
  if not period then
    return 0, 0, 0, 0, 0, 0, 0
  end
  return period.count, period.paid, period.limit, period.endsAt, period.start, period.nextEnd, period.alerted
end

local function periodOf(count, paid, limit, endsAt, start, nextEnd, alerted)
  return endsAt > 0 and
    { count = count, paid = paid, limit = limit, endsAt = endsAt, start = start, nextEnd = nextEnd, alerted = alerted }
end

local function forgottenAt(quota, period)
  return period and period.endsAt + 2 * quota.longest or 0
end

-- The period at `time`, which comes after the previous one.
local function following(quota, request, time)
  local limit, start, endsAt, nextEnd = unpack(request.parameters)
  if time < start or time >= endsAt then
    -- The caller has guessed our time wrongly. It sends the key's calls again, with the boundaries around this.
    refuse(quota, 'CALENDAR ' .. digits(now))
  end
  local last = quota.previous
  if last and last.nextEnd > 0 then
    local earliestEnd = last.endsAt + quota.longest / 2
    if earliestEnd > endsAt then
      endsAt, nextEnd = nextEnd, nextEnd + quota.longest
    end
    start = earliestEnd > start and last.endsAt or start
  end
  return periodOf(0, 0, limit, endsAt, start, nextEnd, 0)
end

-- The period on record in which a charge at `time` counts.
local function periodAt(quota, time)
  local last = quota.previous
  return quota.isOpen and time >= quota.current.start and quota.current
    or last and time >= last.start and time < last.endsAt and last
end

-- Puts the period of a late charge on record, unless it is older than those that are.
local function openLate(quota, request, time)
  if periodAt(quota, time) or quota.previous and time < quota.previous.endsAt then
    return
  end
  local period = following(quota, request, time)
  if quota.isOpen then
    period.endsAt = math.min(period.endsAt, quota.current.start)
  end
  if quota.isOpen or period.endsAt <= now then
    quota.previous = period
  else
    quota.current, quota.isOpen = period, true
  end
end
