-- Decides a batch of calls, of any of the rules that have our own formats.
--
-- KEYS   one for each account, then one for each call that must run only once
-- ARGV   see common/command.lua
-- Reply  for each account, the value that its guard read, { answers } or { 0, error }; the nonce and
--        the time; then the index and the extra bytes of each account that Rust needs more of

--#include clock
--#include common/command.lua
--#include rules/log/format.lua
--#include rules/bucket/format.lua
--#include rules/quota/format.lua

local nonce, listsOnly, groupsFit, ruleBits, accountCount, callsAt = struct.unpack(PREAMBLE, argument)
listsOnly, groupsFit = listsOnly == 1, groupsFit == 1

-- Most accounts are strings, so that one MGET reads a whole batch of them.
local reply = listsOnly and { false, false } or call('MGET', unpack(KEYS, 1, accountCount))
reply[accountCount + 1] = struct.pack('<I6I6', nonce, now)

-- Each step leaves what it cannot do to the next, which costs more. Lua makes a function anew on
-- every run, so a step defines its own only once it is reached. By a key's index, `left` has its
-- string or true. The writes of groups are `held` until all of their keys are known to fit.
local left, held

-- A program that has only logs runs no other rule's code. The bits are 1 for logs, 2 for buckets and 4 for quotas.
if ruleBits > 1 then
  if ruleBits % 4 >= 2 then
    --#include rules/bucket/guard.lua
  end
  if ruleBits >= 4 then
    --#include rules/quota/guard.lua
  end
  if ruleBits % 2 == 0 and not left and not held then
    return reply
  end
end

--#include rules/log/append.lua

if not left and not held then
  return reply
end

--#include rules/log/new-block.lua
--#include rules/log/guard.lua
--#include rules/log/write.lua
--#include rules/log/guard-all.lua

for index, planned in pairs(held) do
  if groupsFit then
    left[index], reply[index] = nil, write(KEYS[index], planned[1], planned[2], planned[3]) or reply[index]
  else
    left[index] = planned[4]
  end
end

if not next(left) then
  return reply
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

performAll(readCalls(left), left, reply, groupsFit)
return reply
