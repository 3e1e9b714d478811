local FOREIGN = 'WRONGTYPE the key holds a value that is not a rate limit log'
local DAMAGED = 'DAMAGED the key holds a rate limit log that is damaged'

-- Fails the account's calls with this text. Any other error in them means that its value is damaged.
local function refuse(account, refusal)
  account.refusal = refusal
  error(refusal)
end

local function run(account, ...)
  local result = redis.pcall(...)
  return type(result) == 'table' and result.err and refuse(account, result.err) or result
end

-- For a rule whose value is a string that starts with its mark. MGET shows a key of another type as missing.
local function refuseForeign(account, mark)
  local value = account.value
  if not value and run(account, 'LINDEX', account.key, '0') or value and (#value < 2 or struct.unpack('<H', value) ~= mark) then
    refuse(account, FOREIGN)
  end
end
