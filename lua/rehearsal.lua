-- Tries every command that a layout needs, on a key that nobody has, and leaves nothing behind.
--
-- KEYS   that key
-- ARGV   'zset', 'permits', 'denials', or anything else for our own formats
-- Reply  the name and error of each command that Redis refused

local key, refusals = KEYS[1], {}

local function try(name, ...)
  local result = redis.pcall(name, key, ...)
  local refusal = type(result) == 'table' and result.err
  -- A missing key only follows from an earlier refusal.
  if refusal and not refusal:find('no such key') then
    table.insert(refusals, name)
    table.insert(refusals, refusal)
  end
  return not refusal
end

-- A server that only speaks the protocol may lack it, or its 48-bit numbers.
local function usesStruct()
  assert(struct.unpack('<I6', struct.pack('<I6', 2 ^ 40)) == 2 ^ 40, 'no 48-bit numbers')
end

if ARGV[1] ~= 'denials' and not pcall(usesStruct) then
  return { 'struct.pack', 'its Lua has no working struct library, which every decision needs' }
end

if ARGV[1] == 'zset' or ARGV[1] == 'permits' then
  if try('ZADD', '0', 'hit') then
    try('PEXPIRE', '10000')
  end
  try('ZCOUNT', '0', '0')
  if ARGV[1] == 'zset' then
    try('ZRANGE', '0', '0')
  end
  try('ZREM', 'hit')
  try('ZREMRANGEBYSCORE', '0', '0')
  return refusals
end

if ARGV[1] == 'denials' then
  if try('HSET', 'id', '') then
    try('PEXPIREAT', '1')
  end
  try('HMGET', 'id')
  try('HLEN')
  try('HGETALL')
  try('HDEL', 'id')
  return refusals
end

-- Redis checks maxmemory only until a script has written, so a write that grows comes first.
try('RPUSH', '')
try('LSET', '0', '')
try('LINDEX', '0')
try('LRANGE', '0', '0')
try('LTRIM', '1', '0')
if try('SET', '', 'PX', '10000') then
  try('APPEND', '')
end
try('MGET')
try('PEXPIREAT', '1')
try('DEL')
return refusals
