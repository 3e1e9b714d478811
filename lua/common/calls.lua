-- The calls of a command, as src/protocol/command.rs writes them and src/engine/request.rs names them.

local CONSUME, ATTEMPT, PEEK, CHECK, REFUND, OVERDRAW, BLOCK, UNBLOCK, RESET = 0, 1, 2, 3, 4, 5, 6, 7, 8
local BACKFILL, RETIRE = 9, 10
local DENIED, ALLOWED, BLOCKED, BLOCK_STARTED, NO_CHARGE = 0, 1, 2, 3, -1
-- How far past the limit isAllowed keeps logging denials.
local DENIAL_ALLOWANCE = 1000

local function readRequest(bytes, at)
  local request, windowCount = { spans = {}, limits = {} }, nil
  request.operation, request.cost, request.blockMs, request.slice, request.generation, request.hitTime,
    request.onceMs, windowCount, at = struct.unpack('<dddddddd', bytes, at)
  for window = 1, windowCount do
    request.spans[window], request.limits[window], at = struct.unpack('<dd', bytes, at)
  end
  request.longest = math.max(unpack(request.spans))
  return request
end

-- The calls whose key's index is in `wanted`, in order. `group` is the same for all calls of one.
local function readCalls(bytes, at, wanted)
  local calls, requests = {}, {}
  for number = 1, bytes:byte(at) do
    local index, marker, group, requestAt = struct.unpack('<BBBH', bytes, at + 5 * number - 4)
    if wanted[index] then
      requests[requestAt] = requests[requestAt] or readRequest(bytes, requestAt)
      -- The markers' keys follow those of the logs.
      marker = marker > 0 and KEYS[logCount + marker] or nil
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

-- A key's place in the reply, when the script itself has worked out the answers of its calls.
local function packAnswers(answers)
  return { struct.pack('<' .. string.rep('d', #answers), unpack(answers)) }
end
