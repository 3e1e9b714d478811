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
  local limit, start, endsAt, nextEnd, thirdEnd = unpack(request.parameters)
  if time < start or time >= endsAt then
    -- The caller has guessed our time wrongly. It sends the key's calls again, with the boundaries around this.
    refuse(quota, 'CALENDAR ' .. digits(now))
  end
  local previous = quota.previous
  if previous and previous.nextEnd > 0 then
    local half = quota.longest / 2
    if endsAt < math.max(previous.endsAt + half, previous.nextEnd - half) then
      endsAt, nextEnd = nextEnd, thirdEnd
    end
    start = start < previous.endsAt + half and previous.endsAt or start
    nextEnd = nextEnd + math.min(half, math.max(0, previous.nextEnd - endsAt))
  end
  return periodOf(0, 0, limit, endsAt, start, nextEnd, 0)
end

-- The period on record in which a charge at `time` counts.
local function periodAt(quota, time)
  local previous = quota.previous
  return quota.isOpen and time >= quota.current.start and quota.current
    or previous and time >= previous.start and time < previous.endsAt and previous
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
