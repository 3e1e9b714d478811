-- A quota is one string, whose fields docs/internals/storage.md names. src/rules/quota/ explains them.

local QUOTA = 4
local QUOTA_MARK, QUOTA_BYTES = 0xC901, 110
local QUOTA_HEAD, PERIOD_FIELDS = '<HI6I6I6', '<I6I6I6I6I6I6I6'
-- The fields up to the current period's end, and the three in a row that a charge changes.
local QUOTA_GUARDED, CHARGED_FIELDS = '<HI6I6I6I6I6I6I6', '<I6I6I6'
local CHARGED_OFFSET, CHARGED_END = '14', 33
local CREDIT_LIFE_MS = 31622400000
