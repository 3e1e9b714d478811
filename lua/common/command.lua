-- A command's one argument, as src/protocol/command.rs writes it: a preamble, the guards and the calls.

local LOG = 0
-- A guard's mode says what its key's calls allow: only the general code; no write; as many as fit; all
-- or the general code; and the same for all keys of the command that have this mode.
local GENERAL, READ, SOME, GROUPED = 0, 1, 2, 4
local PREAMBLE, GUARD, GUARDS_START = '<dBBBBH', '<BBBBdddddHH', 15
-- Keeps a key alive through a script call that started just before it was due to expire.
local EXPIRY_MARGIN_MS = 100

local argument = ARGV[1]
