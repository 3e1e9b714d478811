-- The place of an account, as common/place.lua describes it. Its end is kept in the field of the block's end,
-- and the ticket in a key of its own, which a call with a ticket brings as its marker.

--#include common/place.lua

-- A place's end is stored in these units. That puts it in the past for a release that knows only blocks.
local PLACE_UNIT_MS, LEAST_BLOCK_END = 10, 2 ^ 40
-- The shortest wait of those behind the place, since its holder is about to take its room.
local BEHIND_PLACE_MS = 25

local function readGate(account)
  local stored = account.blockedUntil
  account.placeUntil = stored < LEAST_BLOCK_END and stored * PLACE_UNIT_MS or 0
  account.hasStaleGate = stored > 0 and math.max(stored, account.placeUntil) <= now
end

-- Sets what a rule's `save` needs: the field's value, and how long the key must last for it.
local function writeGate(account)
  local isBlocked = account.blockedUntil > now
  account.closedUntil = isBlocked and account.blockedUntil or account.placeUntil > now and account.placeUntil or 0
  account.gate = isBlocked and account.blockedUntil or account.closedUntil / PLACE_UNIT_MS
end

local function isBehindPlace(account, item)
  if account.placeUntil <= now or account.blockedUntil > now or item.request.cost == 0 then
    return false
  elseif item.marker and not account.ticket then
    account.ticket = tonumber(run(account, 'MGET', item.marker)[1]) or math.huge
  end
  return not item.marker or account.ticket < item.request.generation
end

local function leavePlace(account)
  account.isChanged, account.placeUntil = account.isChanged or account.placeUntil > now, 0
end

local function holdPlace(account, item, waitMs)
  local time = now + math.min(waitMs, PLACE_RENEWAL_MS) + PLACE_GRACE_MS
  account.placeUntil, account.ticket, account.isChanged = time + -time % PLACE_UNIT_MS, item.request.generation, true
  account.markers[item.marker] = { value = digits(account.ticket), deadline = account.placeUntil }
end

local function decideInTurn(account, item, operation)
  if isBehindPlace(account, item) then
    local answer = decide(account, item.request, operation == PEEK and PEEK or CHECK)
    answer[VERDICT] = answer[VERDICT] == ALLOWED and DENIED or answer[VERDICT]
    answer[BLOCKED_MS] = math.max(answer[BLOCKED_MS], account.placeUntil - PLACE_GRACE_MS - now, BEHIND_PLACE_MS)
    return answer
  end
  local answer = decide(account, item.request, operation)
  if item.marker and answer[GENERATION] == NO_CHARGE and answer[VERDICT] < BLOCKED and answer[WAIT_MS] < math.huge then
    holdPlace(account, item, answer[WAIT_MS])
  elseif item.marker then
    leavePlace(account)
  end
  -- The guards take the key again once the field is clear.
  account.isChanged = account.isChanged or account.hasStaleGate and operation ~= PEEK
  return answer
end
