-- Runs commands on a script's one key.

local key, refusal = KEYS[1], nil

-- A refusal goes in the reply, since as an error it would pass for a refused clock. Nothing runs after it.
local function run(name, ...)
  local result = refusal and {} or redis.pcall(name, key, ...)
  if type(result) == 'table' and result.err then
    refusal = result.err .. ' (on ' .. name .. ')'
    return {}
  end
  return result
end
