-- Reads or changes one limiter's overrides. docs/internals/storage.md has the format.
--
-- KEYS   their hash
-- ARGV   'read', the version that the caller has, and its windows or ''; or
--        'set', a new version, an id's field, its limits and their life in ms; or 'clear', a new version and the field
-- Reply  an error or '', the time, the version as it was, and the result. That of a read is the whole hash,
--        unless the caller has it. That of a change is the end of the new or the removed override, or 0 for none.

--#include clock

local MAX_OVERRIDES, LONGEST_LIFE_MS = 10000, 31622400000

--#include common/on-key.lua

local function write(...)
  if tonumber(run('HSET', ...)) then
    run('PEXPIREAT', string.format('%d', now + LONGEST_LIFE_MS))
  end
end

local function endOf(value)
  return tonumber((value or ''):match('^(%d+) ')) or 0
end

-- A plain listing needs no grant but that of HGETALL.
local isListing = ARGV[2] == '?' and ARGV[3] == ''
local version, windows, old = unpack(isListing and {} or run('HMGET', 'version', 'windows', ARGV[3]))

local function read()
  local stored = (version or '') ~= ARGV[2] and run('HGETALL') or 0
  -- The windows are there for the command line. A Redis that takes no writes must still be read.
  if not refusal and ARGV[3] ~= '' and ARGV[3] ~= windows then
    write('windows', ARGV[3])
    refusal = nil
  end
  return stored
end

-- Overrides that have ended are removed only when their room is needed.
local function hasRoom()
  local count = (tonumber(run('HLEN')) or 0) - (version and 1 or 0) - (windows and 1 or 0)
  if old or count < MAX_OVERRIDES then
    return true
  end
  local stored = run('HGETALL')
  for index = 1, #stored, 2 do
    if stored[index]:byte() == 34 and endOf(stored[index + 1]) <= now then
      run('HDEL', stored[index])
      count = count - 1
    end
  end
  return count < MAX_OVERRIDES
end

local result = 0
if ARGV[1] == 'read' then
  result = read()
elseif ARGV[1] == 'set' and hasRoom() then
  result = now + ARGV[5]
  write('version', ARGV[2], ARGV[3], string.format('%d ', result) .. ARGV[4])
elseif ARGV[1] == 'clear' and old then
  write('version', ARGV[2])
  run('HDEL', ARGV[3])
  result = endOf(old)
end
return { refusal or '', now, version or '', result }
