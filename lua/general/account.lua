-- What each operation does to an account, under any rule, and what it answers. src/rules/account.rs
-- does the same, and src/rules/mod.rs says what a rule's functions do. An account is a table:
--
--   key, value   `value` is the key's string, if the batch's MGET found one
--   rule         its load, advance, usage, wait, charge, refund, clear and save, and it may have an
--                allowance, an adjust and a report
--   count, generation, blockedUntil, and whatever else the rule's `load` sets
--   gate, closedUntil   what its `save` stores in place of blockedUntil, and when that ends
--   isChanged    whether it must be saved

local ANY_GENERATION = 0
-- The places in an answer. A window's limit is at 3 * window + LIMIT, and so are the other two.
local VERDICT, GENERATION, HIT_TIME, WAIT_MS, DECIDING, BLOCKED_MS, LIMIT, COUNT, RESET_MS = 1, 2, 3, 4, 5, 6, 4, 5, 6

-- Whether the request fits, and an answer that has each window's usage.
local function measure(account, request)
  local fits, answer = account.blockedUntil <= now, { ALLOWED, NO_CHARGE, now, 0, NO_WINDOW, 0, 0, 0, 0 }
  for window, limit in ipairs(request.limits) do
    local count, resetMs = account.rule.usage(account, request, window)
    limit = account.rule.allowance and account.rule.allowance(account, limit) or limit
    fits = fits and count + request.cost <= limit
    answer[3 * window + LIMIT], answer[3 * window + COUNT], answer[3 * window + RESET_MS] = limit, count, resetMs
  end
  return fits, answer
end

local function charge(account, request, units)
  if account.count == 0 and not account.keepsGeneration then
    account.generation = account.nonce
  end
  account.isChanged = true
  return account.rule.charge(account, request, units)
end

local function deny(account, request, operation, answer)
  answer[VERDICT] = account.blockedUntil > now and BLOCKED or DENIED
  if answer[VERDICT] == DENIED and request.blockMs > 0 and operation ~= PEEK then
    answer[VERDICT], account.blockedUntil, account.isChanged = BLOCK_STARTED, now + request.blockMs, true
  end
  for window = 1, #request.limits do
    local room, count, wait = answer[3 * window + LIMIT] - request.cost, answer[3 * window + COUNT], 0
    if room < 0 then
      wait = math.huge
    elseif count > room then
      wait = account.rule.wait(account, request, window, count, answer[3 * window + RESET_MS], room)
    end
    if wait > answer[WAIT_MS] then
      answer[WAIT_MS], answer[DECIDING] = wait, window - 1
    end
  end
  answer[BLOCKED_MS] = math.max(0, account.blockedUntil - now)
end

local function decide(account, request, operation)
  local fits, answer = measure(account, request)
  if
    operation == CONSUME and fits and request.cost > 0
    or operation == ATTEMPT and account.count < math.max(unpack(request.limits)) + DENIAL_ALLOWANCE
  then
    answer[HIT_TIME] = charge(account, request, request.cost)
    for window = 1, #request.limits do
      if answer[3 * window + COUNT] == 0 then
        answer[3 * window + RESET_MS] = select(2, account.rule.usage(account, request, window))
      end
      answer[3 * window + COUNT] = answer[3 * window + COUNT] + request.cost
    end
  end
  if not fits then
    deny(account, request, operation, answer)
  elseif operation == CONSUME then
    answer[GENERATION] = account.generation
  end
  return answer
end

-- Returns the units refunded or overdrawn, the time of a backfilled hit, or 1 for a block that was lifted.
local function change(account, request)
  local operation, result = request.operation, 0
  if operation == REFUND then
    local isSame = request.generation == account.generation or request.generation == ANY_GENERATION
    return isSame and account.rule.refund(account, request.hitTime, request.cost) or 0
  elseif operation == OVERDRAW or operation == BACKFILL then
    local units = math.min(request.cost, MAX_HELD - account.count)
    local time = units > 0 and charge(account, request, units)
    return time and (operation == OVERDRAW and units or time) or 0
  elseif operation == BLOCK then
    account.blockedUntil = math.max(account.blockedUntil, now + request.blockMs)
  elseif operation == UNBLOCK and account.blockedUntil <= now then
    return 0
  elseif operation == UNBLOCK then
    account.blockedUntil, result = 0, 1
  elseif operation == RESET then
    account.blockedUntil = 0
    account.rule.clear(account)
  else
    result = account.rule.adjust(account, request)
  end
  account.isChanged = true
  return result
end
