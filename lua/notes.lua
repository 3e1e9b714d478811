-- Merges one process's notes on a vendor into those of the fleet. lib/fetch/notes.ts does the same in memory,
-- and docs/internals/storage.md has the format.
--
-- KEYS   the notes
-- ARGV   the calls and the weight to add to the totals, then each note's `sentAt` and its line
-- Reply  an error or '', the time, and the notes as they now are

--#include clock
--#include common/on-key.lua

local LINE, LONGEST_LIFE_MS = '((%S+) (%d+) (%d+) (%S+) %C*)', 7200000
local FOREIGN = 'WRONGTYPE the key holds a value that is not the notes on a vendor'

local stored = run('MGET')[1]
local calls, weight = (stored or 'f1 0 0'):match('^f1 (%d+) (%d+)')
if refusal or not calls then
  return { refusal or FOREIGN, now, '' }
end

local notes = {}
local function merge(text, sentAt)
  for line, name, endsAt, seenAt, rank in text:gmatch(LINE) do
    local old = notes[name]
    if not old or old.endsAt <= now or sentAt >= old.seenAt or tonumber(rank) < old.rank then
      notes[name] = { line = line, endsAt = tonumber(endsAt), seenAt = tonumber(seenAt), rank = tonumber(rank) }
    end
  end
end

merge(stored or '', 0)
for index = 3, #ARGV, 2 do
  merge(ARGV[index + 1], tonumber(ARGV[index]))
end

local lines, deadline = { string.format('f1 %d %d', calls + ARGV[1], weight + ARGV[2]) }, now + 1
for _, note in pairs(notes) do
  -- One that ends later than any may comes from a process that did not know our time yet.
  if note.endsAt > now and note.endsAt <= now + LONGEST_LIFE_MS then
    lines[#lines + 1], deadline = note.line, math.max(deadline, note.endsAt)
  end
end
local text = table.concat(lines, string.char(10))
-- MGET shows a key of another type as missing, and NX leaves it alone.
if text ~= stored and not run('SET', text, 'PXAT', string.format('%d', deadline), stored and 'XX' or 'NX') then
  refusal = FOREIGN
end
return { refusal or '', now, text }
