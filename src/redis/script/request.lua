-- The files of this folder are joined into one script, in the order that source.rs gives.
-- This one reads a request and collects answers; src/request.rs describes both.
--
-- State lives in locals rather than tables: a table per call would cost as much as a command.

local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub

local CONSUME, ATTEMPT, PEEK, REFUND, BLOCK = 0, 1, 2, 3, 4
local DENIED, ALLOWED, BLOCKED = 0, 1, 2
local ZSET_LAYOUT = 1

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- ARGV starts with a nonce, a flag for clusters, and the index of each call that repeats a key.
local firstNonce, clusterFlag, repeatsAt = read('<dB', ARGV[1])
local isCluster = clusterFlag == 1

-- The call in hand, as an index of KEYS.
local index = 1
local operation, cost, blockMs, hitGeneration, hitTime, layout
local windowCount, longest
local spans, limits = { 0 }, { 0 }
-- The time under which a hit is logged: the counter rounds it up to a slice.
local stamp
-- A key's expiry moves in steps, so that a busy id seldom pays for that. A step is capped,
-- since all its keys expire at once.
local expiryStep

local answers, answered = { 0, 0, 0, 0, 0 }, 0

-- Takes up a request that one or more calls share, and returns their number.
local function readRequest(bytes)
  local calls, slice, position
  calls, operation, cost, blockMs, slice, hitGeneration, hitTime, layout, windowCount, position =
    read('<Hdddddddd', bytes)
  stamp, longest = now + -now % slice, 0
  for window = 1, windowCount do
    spans[window], limits[window], position = read('<dd', bytes, position)
    longest = math.max(longest, spans[window])
  end
  expiryStep = math.min(longest, math.max(900, math.floor(longest / 16)), 3900)
  return calls
end
