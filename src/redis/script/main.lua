-- KEYS has a key per call, and the rest of ARGV a request per run of calls that share one.
-- The reply is all answers packed as doubles, then the index and error of each call that failed.

local reply, last = { '' }, 0
local performGenerally

-- A new connection sends no keys, to load the script and to see that it can run.
if #KEYS == 0 and read('<I6', pack('<I6', now)) ~= now then
  return redis.error_reply('ERR the rate limiter needs a 64-bit build of Redis')
end

local function performRun()
  if layout ~= ZSET_LAYOUT and not strings then
    readStrings()
  end
  while index <= last do
    if layout ~= ZSET_LAYOUT and operation <= ATTEMPT and cost > 0 then
      takeShortcut(last)
    end
    if index <= last then
      performGenerally = performGenerally or defineGeneralCode()
      performGenerally()
      index = index + 1
    end
  end
end

for run = 2, #ARGV do
  last = last + readRequest(ARGV[run])
  while index <= last do
    -- One bad key must not cost the others their answers: their writes would stay.
    local ok, failure = pcall(performRun)
    if not ok then
      reply[#reply + 1] = index - 1
      reply[#reply + 1] = type(failure) == 'table' and failure.err or tostring(failure)
      index = index + 1
    end
  end
end

reply[1] = pack('<' .. string.rep('d', answered), unpack(answers, 1, answered))
return reply
