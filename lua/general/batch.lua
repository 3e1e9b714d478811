-- Performs calls in order on their accounts, then writes each account once.

local SETTLED_BEFORE, TOO_OLD = -1, -2

-- Makes a change unless its marker exists, and leaves one. The marker names the call and its result,
-- so that a command which a client sends again gets the same answer.
local function changeOnce(account, item)
  local from, author = item.request.onceFrom, nonce + item.number
  -- Whoever repeats one of these needs the result that the first one got.
  local repeatsResult = item.request.operation == BACKFILL or item.request.operation == CLAIM_ALERT
  local deadline = (from > 0 and from or now) + item.request.onceMs
  local marker = account.markers[item.marker]
  local value = marker and marker.value or run(account, 'MGET', item.marker)[1]
  if value then
    local firstAuthor, result = struct.unpack('<I6I6', value)
    return (firstAuthor == author or repeatsResult) and result or SETTLED_BEFORE
  elseif deadline <= now then
    return TOO_OLD
  end
  local result = change(account, item.request)
  account.markers[item.marker] = { value = struct.pack('<I6I6', author, result), deadline = deadline }
  return result
end

local function prepare(account, request)
  if not account.count then
    account.rule.load(account, request.operation == RESET or request.operation == RESTART)
    readGate(account)
  end
  account.rule.advance(account, request)
end

local function fits(account, item)
  prepare(account, item.request)
  return measure(account, item.request) and not isBehindPlace(account, item)
end

local function perform(account, item, isHeldBack)
  local request, answers = item.request, account.answers
  if request.operation == RETIRE then
    answers[#answers + 1] = run(account, 'PEXPIREAT', item.marker, digits(now + request.onceMs))
    return
  end
  prepare(account, request)
  if request.operation == LEAVE then
    if not isBehindPlace(account, item) then
      leavePlace(account)
    end
    answers[#answers + 1] = 0
  elseif request.operation > CHECK then
    answers[#answers + 1] = item.marker and changeOnce(account, item) or change(account, request)
  else
    appendAll(answers, decideInTurn(account, item, isHeldBack and CHECK or request.operation))
  end
  if account.rule.report then
    account.rule.report(account, answers)
  end
end

local function commit(account)
  -- Markers are written first. If the rest then fails, a change is lost, which is safer than running twice.
  for key, marker in pairs(account.markers) do
    run(account, 'SET', key, marker.value, 'PXAT', digits(marker.deadline + EXPIRY_MARGIN_MS))
  end
  if account.isChanged then
    writeGate(account)
    account.rule.save(account)
  end
end

-- Puts each account's answers or error into `outcomes`. `areProven` says that every group is known to fit.
local function performAll(calls, values, outcomes, areProven)
  local accounts = {}
  -- One bad key must not cost the others their answers.
  local function onAccount(action, item, ...)
    local index = item.index
    accounts[index] = accounts[index] or {
      key = KEYS[index], value = values[index] ~= true and values[index], nonce = nonce + index,
      rule = rules[item.request.rule], longest = item.request.longest, answers = {}, markers = {},
    }
    local account = accounts[index]
    if not account.failure then
      local ok, result = pcall(action, account, item, ...)
      account.failure = not ok and (account.refusal or DAMAGED)
      return ok and result
    end
  end

  local group, isHeldBack = 0, false
  for place, item in ipairs(calls) do
    if item.group ~= group then
      group, isHeldBack = item.group, false
      while group > 0 and not areProven and calls[place] and calls[place].group == group do
        isHeldBack, place = not onAccount(fits, calls[place]) or isHeldBack, place + 1
      end
    end
    onAccount(perform, item, isHeldBack)
  end

  for index, account in pairs(accounts) do
    onAccount(commit, { index = index })
    outcomes[index] = account.failure and { 0, account.failure } or packAnswers(account.answers)
  end
end
