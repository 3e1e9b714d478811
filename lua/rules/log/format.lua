-- The stored format, whose fields docs/internals/storage.md names. A log is sealed blocks, oldest first, then
-- the tail, which is the id's state and its open block. A block is a header and entries of one width.
-- An entry holds a hit's time and the running total of units, both counted from the block's start.

local MARK, SEALED_POSITION, MARK_POSITION = 0xA5F1, 14, 22
local STATE, STATE_BYTES = '<BI6I6I4I4HI6I6I6I6', 47
local HEADER, HEADER_BYTES, ENTRIES_START = '<I6BBI6I6', 20, 67
-- A block is sealed once its entries take FULL_BYTES, which bounds the work on any one block. A log's
-- only block may be larger, and always has room for FULL_LONE_ENTRIES, so that a counter never outgrows it.
local FULL_BYTES, FULL_LONE_BYTES, FULL_LONE_ENTRIES, FULL_LONE_SIZE = 96, 480, 64, 547
-- Totals across blocks wrap here. A log holds under 2^41 units, so differences are exact.
local WRAP = 2 ^ 48

-- The same fields as the guard takes them, since each one that `struct` handles has a price.
-- It reads from the mark to the block's two widths.
local GUARDED_FIELDS = '<HI6I6I6I6I6H'
-- It makes a log of cursor, open, mark, generation, oldest, start and the rest. A wide number writes the zeros after it.
local NEW_LOG = '<BI20HI12I12I6c0'
-- It keeps the header and most of the state when it drops expired hits, and writes cursor, oldest and carried.
local KEPT_FIELDS, TRIMMED_STATE = '<c34xxxxxxxxxxxxc20', '<Bc34I6I6'
