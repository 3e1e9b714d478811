-- A command's one argument, as src/protocol/command.rs writes it: a preamble, the guards and the calls.

local LOG = 0
-- A guard's mode says what its key's calls allow: only the general code; no write; as many as fit; all
-- or the general code; and the same for all keys of the command that have this mode.
local GENERAL, READ, SOME, ALL, GROUPED = 0, 1, 2, 3, 4
local PREAMBLE, PREAMBLE_END, PREAMBLE_END_POSITION, GUARDS_START = '<dBBB', '<BH', 12, 15
-- Most calls need only these fields of a guard. The rest is its number of calls, and for a log two more parts.
local GUARD, FRESH_BLOCK_OFFSET, WINDOWS_OFFSET, WINDOW_BYTES = '<BBBdddddHH', 1, 28, 16
-- Keeps a key alive through a script call that started just before it was due to expire.
local EXPIRY_MARGIN_MS = 100

local argument = ARGV[1]
