-- Performs calls in order on their logs, then writes each log once.

local DAMAGED = 'DAMAGED the key holds a rate limit log that is damaged'
local SETTLED_BEFORE, TOO_OLD = -1, -2

-- A change that leaves a marker, and does nothing if that is there. The marker names the call and
-- its result, so that a command which a client sends again gets the same answer.
local function changeOnce(log, item)
  local hitTime, author = item.request.hitTime, nonce + item.number
  -- Whoever repeats a backfill needs the time that the first one got.
  local isBackfill = item.request.operation == BACKFILL
  local deadline = (hitTime > 0 and not isBackfill and hitTime or now) + item.request.onceMs
  local marker = log.markers[item.marker]
  local value = marker and marker.value or run(log, 'MGET', item.marker)[1]
  if value then
    local firstAuthor, result = struct.unpack('<I6I6', value)
    return (firstAuthor == author or isBackfill) and result or SETTLED_BEFORE
  elseif deadline <= now then
    return TOO_OLD
  end
  local result = change(log, item.request)
  log.markers[item.marker] = { value = struct.pack('<I6I6', author, result), deadline = deadline }
  return result
end

local function prepare(log, request)
  if not log.blocks then
    load(log, request.operation == RESET)
  end
  if log.count > 0 and log.oldest <= now - log.longest then
    expireBefore(log, now - log.longest + 1)
  end
end

local function fits(log, item)
  prepare(log, item.request)
  return (measure(log, item.request))
end

local function perform(log, item, isHeldBack)
  local request, answers = item.request, log.answers
  if request.operation == RETIRE then
    answers[#answers + 1] = run(log, 'PEXPIREAT', item.marker, digits(now + request.onceMs))
    return
  end
  prepare(log, request)
  if request.operation > CHECK then
    answers[#answers + 1] = item.marker and changeOnce(log, item) or change(log, request)
    return
  end
  for _, number in ipairs(decide(log, request, isHeldBack and CHECK or request.operation)) do
    answers[#answers + 1] = number
  end
end

local function commit(log)
  -- Markers go first: a change that is lost is safe, and one that can run again is not.
  for key, marker in pairs(log.markers) do
    run(log, 'SET', key, marker.value, 'PXAT', digits(marker.deadline + EXPIRY_MARGIN_MS))
  end
  return log.isChanged and save(log)
end

-- Puts each log's answers or error into `outcomes`. `areProven` says that every group is known to fit.
local function performAll(calls, values, outcomes, areProven)
  local logs = {}
  -- One bad key must not cost the others their answers.
  local function onLog(action, item, ...)
    local index = item.index
    logs[index] = logs[index] or {
      key = KEYS[index], value = values[index] ~= true and values[index], nonce = nonce + index,
      longest = item.request.longest, answers = {}, markers = {},
    }
    local log = logs[index]
    if not log.failure then
      local ok, result = pcall(action, log, item, ...)
      log.failure = not ok and (log.refusal or DAMAGED)
      return ok and result
    end
  end

  local group, isHeldBack = 0, false
  for place, item in ipairs(calls) do
    if item.group ~= group then
      group, isHeldBack = item.group, false
      while group > 0 and not areProven and calls[place] and calls[place].group == group do
        isHeldBack, place = not onLog(fits, calls[place]) or isHeldBack, place + 1
      end
    end
    onLog(perform, item, isHeldBack)
  end

  for index, log in pairs(logs) do
    onLog(commit, { index = index })
    outcomes[index] = log.failure and { 0, log.failure } or packAnswers(log.answers)
  end
end
