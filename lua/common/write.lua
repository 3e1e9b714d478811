-- Carries out a guard's `plan` to put `bytes` in `key`, with a new `deadline` if it has one. If Redis refuses, its
-- error takes the key's place in the reply. It is no function, since making one costs a lone call more than this does.

local failure
if plan == SET then
  failure = (deadline and try('SET', key, bytes, 'PXAT', deadline) or try('SET', key, bytes, 'KEEPTTL')).err
elseif plan == LSET then
  failure = try('LSET', key, '-1', bytes).err
else
  local result = try(plan, key, bytes)
  failure = result ~= 1 and type(result) == 'table' and result.err
end
if plan ~= SET and deadline and not failure then
  local result = try('PEXPIREAT', key, deadline)
  failure = result ~= 1 and type(result) == 'table' and result.err
  if failure and plan == RPUSH then
    -- An ACL that lacks a command must not leave a key that never expires.
    try('DEL', key)
  end
end
if failure then
  reply[index], hasFailure = { 0, failure }, true
end
