-- Seals a list's full block, and sets `bytes` to a tail whose new block has the hit.
-- The usual write then sets that tail once more, and moves the deadline.

local cursor, open, lastRefunded, _, emptiedBlocks, _, generation = read(STATE, tail)
local before = select(4, read(HEADER, tail, STATE_BYTES + 1))
freshBlock = freshBlock or read('Bc0', argument, restAt + FRESH_BLOCK_OFFSET)
sealed = sealed + 1
bytes = pack(STATE, cursor, open + 1, lastRefunded, sealed, emptiedBlocks, MARK, generation, 0, oldest, count)
  .. pack('<I6c2I6c0', stamp, freshBlock, (before + through) % WRAP, freshBlock:sub(9))
-- Redis checks maxmemory only until a script has written, so the write that grows comes first.
if type(try('RPUSH', key, bytes)) ~= 'number' then
  break
end
try('LSET', key, '-2', tail:sub(STATE_BYTES + 1))
