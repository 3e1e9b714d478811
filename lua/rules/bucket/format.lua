-- A bucket is one string, whose fields docs/internals/storage.md names. src/rules/bucket/mod.rs explains them.

local BUCKET = 3
local BUCKET_MARK, BUCKET_FIELDS, BUCKET_BYTES = 0xB7C1, '<HI6I6I6I6I5I6I5', 42
-- A key's deadline moves in these steps, so that a busy id seldom pays for that. The step is part of the
-- format, since each writer relies on the deadlines that others set.
local BUCKET_STEP_MS = 1000
-- The deadline of a bucket that would refill later or never. It lies in the year 4199.
local LAST_DEADLINE = 70368744177000
