-- Decides a batch of calls, of any of the rules that have our own formats.
--
-- KEYS   one for each account, then one for each call that must run only once
-- ARGV   see common/command.lua
-- Reply  for each account, the value that its guard read, { answers } or { 0, error }; the nonce and
--        the time; then the index and the extra bytes of each account that Rust needs more of.
--        A reply with only one value and no extras is one string: the nonce, the time and the value.

--#include clock
--#include common/command.lua
--#include rules/log/format.lua
--#include rules/bucket/format.lua
--#include rules/quota/format.lua

-- What a guard made of a key, if it has not left it all to the general code. FITS leaves only the write.
local DONE, FITS = true, 0
-- How a guard plans to write a key.
local APPEND, SET, LSET, RPUSH = 'APPEND', 'SET', 'LSET', 'RPUSH'

local nonce, listsOnly, ruleBits, accountCount = struct.unpack(PREAMBLE, argument)
listsOnly = listsOnly == 1

-- Most accounts are strings, so that one MGET reads a whole batch of them.
local reply = listsOnly and { false } or call('MGET', unpack(KEYS, 1, accountCount))

-- Each rule's guard leaves what it cannot do to the general code, which costs more. By a key's index, `left`
-- has its string or true. The writes of groups are `held` until all of their keys are known to fit.
local groupsFit, left = true, nil
do
  local read, pack, try, keys = struct.unpack, struct.pack, redis.pcall, KEYS
  local replySize, hasFailure, held = accountCount + 1, false, nil

  -- A program that has only logs runs no other rule's code. The bits are 1 for logs, 2 for buckets and 4 for quotas.
  if ruleBits > 1 then
    if ruleBits % 4 >= 2 then
      --#include rules/bucket/guard.lua
    end
    if ruleBits >= 4 then
      --#include rules/quota/guard.lua
    end
  end
  if ruleBits % 2 == 1 then
    --#include rules/log/guard.lua
  end

  if held then
    for index, planned in pairs(held) do
      local key, plan, bytes, deadline, value = keys[index], unpack(planned, 1, 4)
      if groupsFit then
        --#include common/write.lua
      else
        left[index] = value
      end
    end
  end

  local stamp = pack('<I6I6', nonce, now)
  if replySize == 2 and not left and not hasFailure then
    -- Redis takes several times as long to send a table.
    return reply[1] and stamp .. reply[1] or stamp
  end
  reply[accountCount + 1] = stamp
  if not left then
    return reply
  end
end

--#include general/calls.lua
--#include general/refusals.lua

local rules = {}
do
  --#include rules/log/rule.lua
end
if ruleBits % 4 >= 2 then
  --#include rules/bucket/rule.lua
end
if ruleBits >= 4 then
  --#include rules/quota/rule.lua
end

--#include general/account.lua
--#include general/place.lua
--#include general/batch.lua

performAll(readCalls(left), left, reply, groupsFit and struct.unpack(PREAMBLE_END, argument, PREAMBLE_END_POSITION) == 1)
return reply
