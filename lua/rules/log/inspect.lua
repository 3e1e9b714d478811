-- Describes one log for the command line, with the code that decides on it. It writes nothing.
--
-- KEYS   the log
-- ARGV   its longest window in milliseconds
-- Reply  the time, the units that count, their oldest and newest hit, and when the block ends; or an error's text

--#include clock
--#include common/command.lua
--#include rules/log/format.lua
--#include rules/log/new-block.lua

local listsOnly, digits = true, nil

--#include general/refusals.lua
--#include rules/log/blocks.lua
--#include rules/log/storage.lua
--#include rules/log/search.lua

-- These write, and are named only so that the linter finds them used.
local _writers = { save, setBlock, changedBlock, withTotals }

local log = { key = KEYS[1], longest = tonumber(argument) }

local function describe()
  load(log)
  local units, oldest = 0, 0
  if log.count > 0 then
    units, oldest = usageFrom(log, math.max(log.oldest, now - log.longest + 1))
  end
  local newest = units > 0 and entry(find(log, leavesAtMost, 0, true))
  return { now, units, oldest or 0, newest or 0, log.blockedUntil }
end

local ok, result = pcall(describe)
return ok and result or log.refusal or DAMAGED
