-- KEYS has a key per call. ARGV has a nonce, then a request per run of calls that share one.
-- The reply is all answers packed as doubles, then the index and error of each call that failed.

-- A new connection sends no keys, to load the script and to see that it can run.
if #KEYS == 0 and read('<I6', pack('<I6', now)) ~= now then
  return redis.error_reply('ERR the rate limiter needs a 64-bit build of Redis')
end

local keys, reply, index = KEYS, { '' }, 0
local firstNonce = read('<d', ARGV[1])

for run = 2, #ARGV do
  local calls, layout = readRequest(ARGV[run])
  local perform
  if layout == ZSET_LAYOUT then
    perform = operation <= PEEK and decideOnZset or zsetOperation
  else
    perform = operation <= PEEK and decide or compactOperation
  end
  for _ = 1, calls do
    index = index + 1
    key, nonce = keys[index], firstNonce + index
    -- One bad key must not cost the others their answers: their writes would stay.
    local ok, failure = pcall(perform)
    if not ok then
      reply[#reply + 1] = index - 1
      reply[#reply + 1] = type(failure) == 'table' and failure.err or tostring(failure)
    end
  end
end

reply[1] = pack('<' .. string.rep('d', answered), unpack(answers, 1, answered))
return reply
