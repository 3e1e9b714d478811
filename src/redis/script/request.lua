-- The files of this folder are joined into one script, in the order that script.rs gives.
-- This one reads a request and collects answers; src/request.rs describes both.
--
-- State lives in locals rather than tables: a table per call would cost as much as a command.

local call, pack, read = redis.call, struct.pack, struct.unpack
local sub, floor, min, max = string.sub, math.floor, math.min, math.max

local CONSUME, ATTEMPT, PEEK, REFUND, BLOCK, RESET = 0, 1, 2, 3, 4, 5
local DENIED, ALLOWED, BLOCKED = 0, 1, 2
local ZSET_LAYOUT = 1
local NEVER = math.huge
-- How far past the limit isAllowed keeps logging denials.
local DENIAL_ALLOWANCE = 1000

local clock = call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

-- The call in hand: its key, and a number that no other call has.
local key, nonce
local operation, cost, blockMs, hitGeneration, hitTime
local windowCount, longest, largestLimit
local spans, limits = {}, {}
-- The time under which a hit is logged: the counter rounds it up to a slice.
local stamp

local answers, answered = {}, 0

-- Takes up a request that one or more calls share. Returns their number and their layout.
local function readRequest(bytes)
  local calls, slice, layout, position
  calls, operation, cost, blockMs, slice, hitGeneration, hitTime, layout, windowCount, position =
    read('<Hdddddddd', bytes)
  stamp = now + -now % slice
  longest, largestLimit = 0, 0
  for window = 1, windowCount do
    spans[window], limits[window], position = read('<dd', bytes, position)
    longest, largestLimit = max(longest, spans[window]), max(largestLimit, limits[window])
  end
  return calls, layout
end

local function answer(number)
  answered = answered + 1
  answers[answered] = number
end

-- Redis would print a large number with an exponent, which its own commands refuse.
local function digits(number)
  return string.format('%d', number)
end
