-- Splits a header's `widths` into `timeBytes` and `unitBytes`, and sets their `ownFormat`. It breaks if they are damaged.

local timeBytes, unitBytes = widths % 256, (widths - widths % 256) / 256
if timeBytes < 1 or timeBytes > 6 or unitBytes < 1 or unitBytes > 6 then
  break
end
-- It spells '<I2I1' and the like. Joining numbers into a string would take several times as long.
local ownFormat = string.char(60, 73, 48 + timeBytes, 73, 48 + unitBytes)
