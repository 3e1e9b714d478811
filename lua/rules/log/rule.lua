-- The log, for the general code. Its parameter is the slice to which a hit's time is rounded up.

--#include rules/log/blocks.lua
--#include rules/log/storage.lua
--#include rules/log/search.lua
--#include rules/log/hits.lua
--#include rules/log/compaction.lua

local rule = { load = load, refund = refundHit, clear = clearHits }
rules[LOG] = rule

function rule.advance(log)
  if log.count > 0 and log.oldest <= now - log.longest then
    expireBefore(log, now - log.longest + 1)
  end
end

function rule.usage(log, request, window)
  local units, oldest, span = log.count, log.oldest, request.spans[window]
  if units > 0 and oldest <= now - span then
    units, oldest = usageFrom(log, now - span + 1, true)
  end
  return units, units > 0 and oldest + span - now or 0
end

function rule.wait(log, request, window, count, resetMs, room)
  return count == room + 1 and resetMs or entry(find(log, leavesAtMost, room)) + request.spans[window] - now
end

function rule.charge(log, request, units)
  local time = now + request.offsetMs
  return logHit(log, time + -time % request.parameters[1], units)
end

function rule.save(log)
  if log.refundedBlock then
    compactIfDue(log)
  end
  save(log)
end
