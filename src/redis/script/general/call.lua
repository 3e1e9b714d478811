-- This folder handles any call on any log. Defining its functions takes Redis as long as ten
-- decisions, so source.rs wraps it in a function that runs only when a call needs it.

local floor, min, max = math.floor, math.min, math.max

local NEVER = math.huge
-- How far past the limit isAllowed keeps logging denials.
local DENIAL_ALLOWANCE = 1000

-- The call in hand: its key, and a number that no other call has.
local key, nonce

local function answer(number)
  answered = answered + 1
  answers[answered] = number
end
