-- Adds to or reads one slice of a limiter's most denied ids. lib/denials/summary.ts has the same rule.
--
-- KEYS   the slice's hash
-- ARGV   'add', the slice's number, then an id, a weight and its denials for each id; or 'read'
-- Reply  the current slice's number, then an error or '', then the fields and values that were read.
--        Nothing is added to a slice that is not the current one.

--#include clock

local SLICE_MS, SLICES, KEPT, MAX_IDS = 300000, 12, 500, 1000

--#include common/on-key.lua

local slice = math.floor(now / SLICE_MS)

local function add(entries, id, weight, denials)
  local entry = entries[id] or { 0, 0 }
  entries[id] = { entry[1] + weight, entry[2] + denials }
end

local function addStored(entries, id, value)
  local weight, denials = (value or ''):match('^(%d+) (%d+)$')
  add(entries, id, weight or 0, denials or 0)
end

-- Takes the same weight off every id, so that at most KEPT have any left.
local function thin(entries)
  local stored, weights, dropped = run('HGETALL'), {}, {}
  for index = 1, #stored, 2 do
    addStored(entries, stored[index], stored[index + 1])
  end
  for _, entry in pairs(entries) do
    weights[#weights + 1] = entry[1]
  end
  table.sort(weights)
  local cut = weights[#weights - KEPT] or 0
  for id, entry in pairs(entries) do
    entry[1] = entry[1] - cut
    if entry[1] <= 0 then
      entries[id], dropped[#dropped + 1] = nil, id
    end
  end
  return #dropped > 0 and run('HDEL', unpack(dropped))
end

local function write()
  local entries, ids, fields, newCount = {}, {}, {}, 0
  for index = 3, #ARGV, 3 do
    ids[#ids + 1] = ARGV[index]
    add(entries, ARGV[index], ARGV[index + 1], ARGV[index + 2])
  end
  local values = run('HMGET', unpack(ids))
  for index = 1, #ids do
    newCount = newCount + (values[index] and 0 or 1)
  end
  if newCount + (tonumber(run('HLEN')) or 0) > MAX_IDS then
    thin(entries)
  else
    for index, id in ipairs(ids) do
      addStored(entries, id, values[index])
    end
  end
  for id, entry in pairs(entries) do
    fields[#fields + 1] = id
    fields[#fields + 1] = string.format('%d %d', entry[1], entry[2])
  end
  if #fields > 0 and tonumber(run('HSET', unpack(fields))) then
    -- No key may be left that never expires.
    return tonumber(run('PEXPIREAT', string.format('%d', (slice + SLICES) * SLICE_MS))) or redis.pcall('DEL', key)
  end
end

local stored = {}
if ARGV[1] == 'read' then
  stored = run('HGETALL')
elseif tonumber(ARGV[2]) == slice then
  write()
end
return { slice, refusal or '', stored }
