-- Proves how many of each log's calls fit, and writes those. It counts only where it must:
-- src/rules/log/snapshot.rs works out the answers from the bytes that it read.
--
-- Most calls end here, so it is one loop over locals, whose parts are the files of guard/. A part ends the
-- work on a key with `break`. Unless it has set an `outcome` by then, the key is left to the general code.

--#include rules/log/find-entry.lua

-- The layout of the last key's entries nearly always serves the next. It starts as that of a window of up to 65 s.
local usualWidths, format, width, timeCapacity, unitCapacity = 0x0102, '<I2I1', 3, 65536, 256
local last, position, expectsNewId = 0, GUARDS_START, not listsOnly
repeat
  local keyCount, rule, mode, units, ahead, slice, longest, tightest, step, nextAt, restAt =
    read(GUARD, argument, position)
  local stamp, cutoff, freshBlock = now + ahead, now - longest, nil
  if slice > 1 then
    stamp = stamp + -stamp % slice
  end
  -- A key's deadline moves in steps, so that a busy id seldom pays for that. A hit later than `covered` has moved it.
  local covered = stamp + -(stamp + longest) % step - step
  local newDeadline = covered + step + longest + EXPIRY_MARGIN_MS
  -- Redis turns a number into text faster than Lua does, but some versions spell a very round one with an exponent.
  if newDeadline % 1e6 == 0 then
    newDeadline = string.format('%d', newDeadline)
  end

  for index = last + 1, rule == LOG and last + keyCount or 0 do
    local key, value, outcome = keys[index], reply[index], false
    repeat
      --#include rules/log/guard/read.lua
      --#include rules/log/guard/count.lua
      --#include rules/log/guard/plan.lua

      outcome = DONE
      if mode == GROUPED then
        held = held or {}
        held[index] = { plan, bytes, deadline, value or true }
      else
        --#include common/write.lua
        if mustTrim and not failure then
          failure = try('LTRIM', key, -sealed - 1, '-1').err
          if failure then
            reply[index], hasFailure = { 0, failure }, true
          end
        end
      end
    until true

    if outcome ~= DONE then
      left, groupsFit = left or {}, groupsFit and (outcome == FITS or mode ~= GROUPED)
      left[index] = value or true
    end
  end
  last, position = last + keyCount, nextAt
until last == accountCount
