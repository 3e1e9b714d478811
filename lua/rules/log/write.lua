-- Carries out a guard's plan. Returns the key's place in the reply if Redis refuses.
local function write(key, plan, bytes, deadline)
  local try, result = redis.pcall, nil
  deadline = deadline and string.format('%d', deadline + EXPIRY_MARGIN_MS)
  if plan == APPEND then
    result = try('APPEND', key, bytes)
  elseif plan == SET then
    result = deadline and try('SET', key, bytes, 'PXAT', deadline) or try('SET', key, bytes, 'KEEPTTL')
  else
    result = plan == LSET and try('LSET', key, '-1', bytes) or try('RPUSH', key, bytes)
    if deadline and (type(result) == 'number' or result.ok) then
      result = try('PEXPIREAT', key, deadline)
      if plan == RPUSH and result ~= 1 then
        -- An ACL that lacks a command must not leave a key that never expires.
        try('DEL', key)
      end
    end
  end
  return type(result) == 'table' and result.err and { 0, result.err }
end
