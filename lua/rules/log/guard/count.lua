-- Works out the units to be `charged`. What fits on top of the stored count fits, so most calls search nothing.

local charged, mustTrim = units, false
if count + units > tightest or sealed ~= 0 then
  local room, needsOlderBlocks = units, sealed > 0 and count == 0
  local firstBlock, firstStart, firstFormat, firstWidth
  if sealed > 0 and count > 0 and oldest <= cutoff then
    --#include rules/log/guard/first-block.lua
  end

  local hasSeveralWindows = nextAt - restAt > WINDOWS_OFFSET + WINDOW_BYTES
  if count + units > tightest or hasSeveralWindows then
    --#include rules/log/guard/windows.lua
  end

  if room < units then
    local cost = units / argument:byte(restAt)
    charged = room - room % cost
    -- Rust can work out a list's wait only if the expiry of its oldest hit is sure to make room.
    if mode ~= SOME or needsOlderBlocks or sealed > 0 and (cost > 1 or room < 0) then
      break
    elseif count == 0 and charged > 0 then
      -- The block for a new log has the units of all the calls.
      break
    end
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
