-- Removes the blocks that refunds have emptied, so that hits which are charged and refunded do not grow a log.
--
-- A list can only shrink at its ends, so the blocks between an emptied one and an end must move. To bound that
-- work, a pass covers at most PASS_BLOCKS at one end. Emptied blocks farther in wait until an end comes near.

local PASS_BLOCKS = 192
local blocksPassed = 0

local function readBlocks(log, from, to)
  blocksPassed = blocksPassed + to - from + 1
  to = min(to, (log.listed or 0) - 1)
  local stored = from <= to and run(log, 'LRANGE', log.key, from - log.listed - 1, to - log.listed - 1)
  for number = from, to do
    log.blocks[number] = log.blocks[number] or parseBlock(stored[number - from + 1], number)
  end
end

-- The running total before a block, as if every refund had corrected it. A block that moves must keep this.
local function correctedTotal(log, number)
  return blockAt(log, number).before + refundedFrom(log, number)
end

local function compactOldest(log)
  local first = log.open - log.sealed
  local place = min(first + PASS_BLOCKS, log.open)
  readBlocks(log, first, place - 1)
  local total = correctedTotal(log, place)
  log.lastRefunded = place < log.open and log.lastRefunded or 0
  for number = place - 1, first, -1 do
    local block = log.blocks[number]
    if block.through > 0 then
      place, total = place - 1, total - block.through
      setBlock(log, place, withTotals(block, total - refundedFrom(log, place + lowestBit(place)), 0))
    end
  end
  log.sealed, log.mustTrim = log.open - place, true
end

local function compactNewest(log)
  local first, place = log.open - log.sealed, log.open - PASS_BLOCKS
  readBlocks(log, place, log.open - 1)
  local total, earlier = correctedTotal(log, place), place - 1
  -- The tree's nodes in the pass are cleared, so each earlier node that leads to them takes in their sum.
  while earlier >= first do
    local block = blockAt(log, earlier)
    setBlock(log, earlier, withTotals(block, block.before, refundedFrom(log, earlier)))
    earlier = earlier - lowestBit(earlier)
  end
  log.lastRefunded = min(log.lastRefunded, place - 1)
  for number = place, log.open do
    local block = log.blocks[number]
    if block.through > 0 or number == log.open then
      setBlock(log, place, withTotals(block, total, 0))
      place, total = place + 1, total + block.through
    end
  end
  log.open, log.sealed = place - 1, place - 1 - first
end

-- A pass is due once half of a short log's blocks are emptied, or in a long log a quarter of a pass.
local function compactIfDue(log)
  local sealed = log.sealed
  -- Expiry does not count the emptied blocks that it takes.
  log.emptiedBlocks = min(log.emptiedBlocks, sealed)
  if log.emptiedBlocks <= max(2, min(sealed / 2, PASS_BLOCKS / 4)) or blocksPassed >= PASS_BLOCKS then
    return
  elseif sealed > PASS_BLOCKS and log.open - log.refundedBlock <= PASS_BLOCKS * 3 / 4 then
    compactNewest(log)
  else
    compactOldest(log)
  end
  -- After a pass that found many, the next refund goes on.
  local found = sealed - log.sealed
  log.emptiedBlocks = sealed > PASS_BLOCKS and found > PASS_BLOCKS / 2 and found or 0
end
