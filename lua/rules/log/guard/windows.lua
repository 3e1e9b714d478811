-- Lowers `room` to what each window is sure to have, and sets `needsOlderBlocks` if Rust could not count one.

for at = restAt + WINDOWS_OFFSET, nextAt - 1, WINDOW_BYTES do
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
