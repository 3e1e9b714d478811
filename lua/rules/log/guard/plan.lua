-- Sets the `plan` for the write, its `bytes`, and the key's new `deadline` if it needs one.

local plan, bytes, deadline
if count == 0 then
  freshBlock = freshBlock or read('Bc0', argument, restAt + FRESH_BLOCK_OFFSET)
  bytes, deadline = pack(NEW_LOG, 1, 1, MARK, nonce + index, stamp, stamp, freshBlock), newDeadline
else
  -- A hit is never logged before an earlier one.
  local offset, total = (newest > stamp and newest or stamp) - start, through + charged
  if offset >= timeCapacity or total >= unitCapacity then
    outcome = FITS
    break
  end
  bytes = pack(format, offset, total)

  if value and newest > covered and newest < stamp and size < FULL_LONE_SIZE then
    if mode ~= GROUPED then
      outcome = try('APPEND', key, bytes) == size + width
      break
    end
    plan = APPEND
  else
    local full = sealed > 0 and FULL_BYTES or width > 7 and FULL_LONE_ENTRIES * width or FULL_LONE_BYTES
    local kept = tail
    deadline = newest <= covered and newDeadline
    if oldest <= cutoff and sealed == 0 and (deadline or stamp > now or size - ENTRIES_START >= full) then
      -- The key is rewritten anyway, or is a counter's, so expired hits go. The last stays for its running total.
      local expired, at, first, firstTotal = findEntry(tail, ENTRIES_START + 1, format, width, cutoff - start)
      -- Refunds cause the first two. A string that counts sealed blocks is damaged.
      if expired == 0 or firstTotal == expired or read('<I4', tail, SEALED_POSITION) > 0 then
        outcome = FITS
        break
      end
      local state, header = read(KEPT_FIELDS, tail, 2)
      kept = pack(TRIMMED_STATE, 2, state, start + first, -expired % WRAP) .. header .. tail:sub(at - width)
    end

    if newest >= stamp then
      bytes = kept:sub(1, -width - 1) .. bytes
    elseif #kept - ENTRIES_START < full then
      bytes = kept .. bytes
    elseif sealed > 0 and charged == units and mode ~= GROUPED then
      --#include rules/log/guard/seal.lua
    else
      outcome = FITS
      break
    end
  end
end

if not plan then
  if value or sealed == 0 and not listsOnly then
    plan = SET
  else
    plan = tail and LSET or RPUSH
  end
end
