-- KEYS has a key per call. ARGV has a nonce, then a request per run of calls that share one.
-- The reply is all answers packed as doubles, then the index and error of each call that failed.

local keys, reply, index, lastOfRun = KEYS, { '' }, 0, 0
local firstNonce = read('<d', ARGV[1])
local performGenerally

-- A new connection sends no keys, to load the script and to see that it can run.
if #keys == 0 and read('<I6', pack('<I6', now)) ~= now then
  return redis.error_reply('ERR the rate limiter needs a 64-bit build of Redis')
end

local function performRun()
  local isEveryday = layout ~= ZSET_LAYOUT and operation <= ATTEMPT and cost > 0
  for next = index + 1, lastOfRun do
    index = next
    if not (isEveryday and decideByShortcut(keys[next], firstNonce + next)) then
      performGenerally = performGenerally or defineGeneralCode()
      performGenerally(keys[next], firstNonce + next)
    end
  end
end

for run = 2, #ARGV do
  lastOfRun = index + readRequest(ARGV[run])
  while index < lastOfRun do
    -- One bad key must not cost the others their answers: their writes would stay.
    local ok, failure = pcall(performRun)
    if not ok then
      reply[#reply + 1] = index - 1
      reply[#reply + 1] = type(failure) == 'table' and failure.err or tostring(failure)
    end
  end
end

reply[1] = pack('<' .. string.rep('d', answered), unpack(answers, 1, answered))
return reply
