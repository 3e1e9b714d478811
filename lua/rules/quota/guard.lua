-- Charges the quotas whose period is open and keeps its limit, and leaves the others to the general code.
-- Rust works out the answers from the value as it was read. Most calls end here, so it is one loop over locals.

local last, position = 0, GUARDS_START
while last < accountCount do
  local keyCount, rule, mode, units, _, limit, _, _, _, nextAt, restAt = read(GUARD, argument, position)

  for index = last + 1, rule == QUOTA and last + keyCount or 0 do
    if listsOnly then
      reply[index] = call('MGET', keys[index])[1]
    end
    local value, isDone = reply[index], false
    if value and #value == QUOTA_BYTES and mode ~= GENERAL then
      local mark, blockedUntil, creditsUntil, credits, count, paid, ownLimit, endsAt = read(QUOTA_GUARDED, value)
      isDone = mark == QUOTA_MARK and endsAt > now and blockedUntil == 0 and (mode == READ or ownLimit == limit)
      if isDone and mode ~= READ then
        local charged, spent = units, 0
        if count + units > limit then
          local room = count < limit and limit - count or 0
          local most = room + (creditsUntil > now and credits or 0)
          if units > most then
            -- Each of the calls costs the same, unless all must fit.
            isDone, charged = mode == SOME, most - most % (units / argument:byte(restAt))
          end
          spent = charged > room and charged - room or 0
        end
        if isDone and charged > 0 then
          local bytes = pack(CHARGED_FIELDS, credits - spent, count + charged, paid + spent)
          if mode == GROUPED then
            held = held or {}
            held[index] = { SET, value:sub(1, CHARGED_OFFSET) .. bytes .. value:sub(CHARGED_END), false, value }
          else
            -- If an ACL forbids this, the general code takes over.
            isDone = try('SETRANGE', keys[index], CHARGED_OFFSET, bytes) == QUOTA_BYTES
          end
        end
      end
    end
    if not isDone then
      left, groupsFit = left or {}, groupsFit and mode ~= GROUPED
      left[index] = value or true
    end
  end
  last, position = last + keyCount, nextAt
end
