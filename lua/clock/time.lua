-- Gives `now`, in Redis's milliseconds.

local call = redis.call
local clock = call('TIME')
local now = clock[2] / 1000
now = clock[1] * 1000 + (now - now % 1)
