-- Works out the units to be `charged`. What fits on top of the stored count fits, so most calls search nothing.

local charged, mustTrim = units, false
if count + units > tightest or sealed ~= 0 then
  local room, needsOlderBlocks = units, sealed > 0 and count == 0
  local firstBlock, firstStart, firstFormat, firstWidth
  if sealed > 0 and count > 0 and oldest <= cutoff then
    --#include rules/log/guard/first-block.lua
  end

  -- A list's count is known by now if it has one window, and the calls fit.
  local windowsAt = restAt + WINDOWS_OFFSET
  for at = windowsAt, (count + units > tightest or nextAt - windowsAt > WINDOW_BYTES) and nextAt - 1 or 0, WINDOW_BYTES do
    local span, limit = read('<dd', argument, at)
    local used, ownCutoff, isOver = count, now - span, count + units > limit
    if count > 0 and oldest <= ownCutoff then
      if sealed > 0 and start > ownCutoff then
        needsOlderBlocks = needsOlderBlocks or span < longest
        if isOver and not needsOlderBlocks then
          used = count - findEntry(firstBlock, HEADER_BYTES + 1, firstFormat, firstWidth, cutoff - firstStart)
            + findEntry(firstBlock, HEADER_BYTES + 1, firstFormat, firstWidth, oldest - 1 - firstStart)
        end
      elseif isOver then
        -- With costs of 1, a single entry settles it: the newest one that must have expired.
        local deciding, offset, total = size + 1 - (limit - units + 1) * width, nil, nil
        if units <= limit and deciding > ENTRIES_START then
          offset, total = read(format, tail, deciding)
        end
        if total and start + offset <= ownCutoff and through - total + units <= limit then
          used = through - total
        elseif total and start + offset > ownCutoff and units == 1 and total > 0 then
          used = limit
        else
          used = through - findEntry(tail, ENTRIES_START + 1, format, width, ownCutoff - start)
        end
      end
    end
    room = limit - used < room and limit - used or room
  end

  if room < units then
    -- Rust can work out a list's wait only if the expiry of its oldest hit is sure to make room.
    local cost = units / argument:byte(restAt)
    if mode ~= SOME or needsOlderBlocks or sealed > 0 and (cost > 1 or room < 0) or count == 0 and room >= cost then
      break
    end
    charged = room - room % cost
  elseif needsOlderBlocks then
    outcome = FITS
    break
  end
  if firstBlock then
    reply[accountCount + 1] = false
    reply[replySize + 1], reply[replySize + 2], replySize = index, firstBlock, replySize + 2
  end
  if charged <= 0 then
    outcome = DONE
    break
  end
end
