-- The calls of a command, as src/protocol/command.rs writes them and src/model/ names them.

local CONSUME, ATTEMPT, PEEK, CHECK, REFUND, OVERDRAW, BLOCK, UNBLOCK, RESET = 0, 1, 2, 3, 4, 5, 6, 7, 8
local BACKFILL, RETIRE, ACQUIRE, CLAIM, RELEASE, ABANDON = 9, 10, 11, 12, 14, 15
local RESTART, SET_USAGE, GRANT, CLAIM_ALERT, LEAVE = 16, 17, 18, 19, 21
local DENIED, ALLOWED, BLOCKED, BLOCK_STARTED, NO_CHARGE, NO_WINDOW = 0, 1, 2, 3, -1, -1
-- How far past the limit isAllowed keeps charging denials.
local DENIAL_ALLOWANCE = 1000
-- Overdrafts and credits stop here, which keeps all sums exact.
local MAX_HELD = 2e12

local callsAt = select(2, struct.unpack(PREAMBLE_END, argument, PREAMBLE_END_POSITION))

local function readRequest(at)
  local format, start = struct.unpack('Bc0', argument, at)
  local request, numbers = { spans = {}, limits = {} }, { struct.unpack(format, argument, start) }
  local windowCount, parameterCount
  request.rule, request.operation, request.cost, request.blockMs, request.offsetMs, request.generation,
    request.hitTime, request.onceMs, request.onceFrom, windowCount, parameterCount = unpack(numbers)
  for window = 1, windowCount do
    request.spans[window], request.limits[window] = numbers[10 + 2 * window], numbers[11 + 2 * window]
  end
  request.parameters = { unpack(numbers, 12 + 2 * windowCount, 11 + 2 * windowCount + parameterCount) }
  request.longest = math.max(unpack(request.spans))
  return request
end

-- The calls whose key's index is in `wanted`, in order. `group` is the same for all calls of one.
local function readCalls(wanted)
  local calls, requests = {}, {}
  for number = 1, argument:byte(callsAt) do
    local index, marker, group, requestAt = struct.unpack('<BBBH', argument, callsAt + 5 * number - 4)
    if wanted[index] then
      requests[requestAt] = requests[requestAt] or readRequest(requestAt)
      -- The markers' keys follow those of the accounts.
      marker = marker > 0 and KEYS[accountCount + marker] or nil
      calls[#calls + 1] =
        { number = number, index = index, marker = marker, group = group, request = requests[requestAt] }
    end
  end
  return calls
end

-- Redis would print a large number with an exponent, which its own commands refuse.
local function digits(number)
  return string.format('%d', number)
end

local function appendAll(list, numbers)
  for _, number in ipairs(numbers) do
    list[#list + 1] = number
  end
end

-- What the reply has for a key whose answers the script has worked out itself.
local function packAnswers(answers)
  return { struct.pack('<' .. string.rep('d', #answers), unpack(answers)) }
end
