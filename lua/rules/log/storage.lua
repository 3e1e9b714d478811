-- A log as an account: `load` reads its tail, calls change only the table, and `save` writes it once.
--
--   the state's fields, with `count` for all its units
--   blocks    those read or made so far, by number; `changed` has the numbers of those to write
--   stored    'string', 'list' or nil; `listed` is the number of the block that ends the list

local function blockAt(log, number)
  log.blocks[number] = log.blocks[number] or parseBlock(run(log, 'LINDEX', log.key, number - log.listed - 1), number)
  return log.blocks[number]
end

local function setBlock(log, number, bytes)
  log.blocks[number], log.changed[number], log.isChanged = parseBlock(bytes, number), true, true
end

local function clearHits(log)
  log.cursor, log.open, log.lastRefunded, log.sealed, log.emptiedBlocks, log.oldest, log.count = 1, 1, 0, 0, 0, 0, 0
  log.blocks, log.changed, log.listed, log.mustTrim = { parseBlock(newBlock(0, 0, 0, 0), 1) }, {}, nil, true
end

-- With `isResetting` it only makes sure that the value is ours, so that a damaged one can go.
local function load(log, isResetting)
  local tail = log.value or listsOnly and run(log, 'MGET', log.key)[1]
  log.stored = tail and 'string'
  tail = tail or run(log, 'LINDEX', log.key, '-1')
  log.stored = log.stored or tail and 'list'
  if tail and (#tail <= MARK_POSITION or struct.unpack('<H', tail, MARK_POSITION) ~= MARK) then
    refuse(log, FOREIGN)
  elseif not tail or isResetting then
    log.generation, log.blockedUntil = 0, 0
    return clearHits(log)
  end
  local _, carried
  log.cursor, log.open, log.lastRefunded, log.sealed, log.emptiedBlocks, _, log.generation, log.blockedUntil,
    log.oldest, carried = struct.unpack(STATE, tail)
  assert(log.sealed < log.open and log.lastRefunded < log.open, 'no state')
  local open = parseBlock(tail:sub(STATE_BYTES + 1), log.open)
  log.blocks, log.changed, log.listed = { [log.open] = open }, {}, log.stored == 'list' and log.open
  -- The count is stored less the open block's units, so that a new hit leaves the state as it is.
  log.count = (carried + open.through) % WRAP
  log.loadedTail, log.covered = tail, max(open.newest + log.longest, log.blockedUntil)
end

local function writeList(log, tail)
  local first, bytes = log.open - log.sealed, {}
  if log.listed and log.listed > log.open then
    run(log, 'LTRIM', log.key, '0', log.open - log.listed - 1)
    log.listed = log.open
  end
  for number = log.listed and max(first, log.listed + 1) or first, log.open do
    bytes[#bytes + 1] = number == log.open and tail or log.blocks[number].bytes
  end
  -- Redis checks maxmemory only until a script has written, so the write that grows comes first.
  if #bytes > 0 then
    run(log, 'RPUSH', log.key, unpack(bytes))
  else
    run(log, 'LSET', log.key, '-1', tail)
  end
  if log.listed then
    log.changed[log.listed] = true
    for number in pairs(log.changed) do
      if number >= first and number <= log.listed and number < log.open then
        run(log, 'LSET', log.key, number - log.open - 1, log.blocks[number].bytes)
      end
    end
  end
  if log.mustTrim and log.stored == 'list' then
    run(log, 'LTRIM', log.key, -log.sealed - 1, '-1')
  end
end

local function save(log)
  if log.count == 0 and log.gate == 0 then
    return run(log, 'DEL', log.key)
  end
  local open = log.blocks[log.open]
  local tail = struct.pack(STATE, log.cursor, log.open, log.lastRefunded, log.sealed, log.emptiedBlocks, MARK,
    log.generation, log.gate, log.oldest, (log.count - open.through) % WRAP) .. open.bytes
  -- src/protocol/guard.rs gives the guard the same step.
  local step = min(log.longest, max(900, floor(log.longest / 16)), 3900)
  local needed = max(open.newest + log.longest, log.closedUntil)
  needed = needed + -needed % step
  local deadline = digits(needed + EXPIRY_MARGIN_MS)

  -- A cluster gets no new strings. Turning one into a list takes a DEL, and a key that is deleted while
  -- its slot moves cannot be written again.
  if log.sealed == 0 and (log.stored == 'string' or not listsOnly) then
    return run(log, 'SET', log.key, tail, 'PXAT', deadline)
  elseif log.stored == 'list' then
    writeList(log, tail)
    return (not log.listed or needed - step >= log.covered) and run(log, 'PEXPIREAT', log.key, deadline)
  elseif log.stored then
    -- This lets a full Redis refuse the write before the DEL loses the log.
    run(log, 'APPEND', log.key, '')
    run(log, 'DEL', log.key)
  end
  -- An ACL that lacks a command must neither lose a log nor leave a key that never expires.
  if not (pcall(writeList, log, tail) and pcall(run, log, 'PEXPIREAT', log.key, deadline)) then
    if log.loadedTail then
      run(log, 'SET', log.key, log.loadedTail, 'PXAT', deadline)
    else
      run(log, 'DEL', log.key)
    end
    refuse(log, log.refusal)
  end
end
