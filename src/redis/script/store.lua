-- A log that is only a tail is a string, so that one MGET reads a whole batch of them. A longer
-- one is a list of its blocks, so that a call reads only the tail, however long the log.

-- What MGET gave for each key: a string, false, or STALE where an earlier call had the same key.
local strings
local STALE = true

local function readStrings()
  strings = call('MGET', unpack(KEYS))
  for repeated = repeatsAt, #ARGV[1] do
    strings[ARGV[1]:byte(repeated)] = STALE
  end
end

-- Keeps a key alive through a script call that started just before its last hit expired.
local EXPIRY_MARGIN_MS = 100

-- Writes the tail, after `sealedBlock` if there is one, and keeps the key until `needed`. If the key
-- `exists`, it is a list or the string `value`, and has an expiry that was set for `covered`.
local function store(key, value, exists, tail, sealedBlock, mustTrim, needed, covered)
  local isList, reply = exists and not value, nil
  local sealed = read('<I4', tail, SEALED_POSITION)
  needed = needed + -needed % expiryStep
  -- Redis would print a large number with an exponent, which its own commands refuse.
  local deadline = string.format('%d', needed + EXPIRY_MARGIN_MS)

  -- Only DEL turns a string into a list, and a key that is deleted while its cluster slot moves
  -- cannot be written again. So a cluster gets no new strings.
  if sealed == 0 and (value or not isCluster) then
    return call('SET', key, tail, 'PXAT', deadline)
  elseif value then
    call('DEL', key)
    reply = redis.pcall('RPUSH', key, sealedBlock, tail)
  elseif isList and not sealedBlock then
    call('LSET', key, '-1', tail)
  else
    -- Redis checks maxmemory only until a script has written, so the write that grows comes first.
    call('RPUSH', key, tail)
    if sealedBlock then
      call('LSET', key, '-2', sealedBlock)
    end
  end
  if mustTrim and isList then
    call('LTRIM', key, -sealed - 1, '-1')
  end

  if type(reply) ~= 'table' and (not isList or needed > covered + -covered % expiryStep) then
    reply = redis.pcall('PEXPIREAT', key, deadline)
  end
  if type(reply) == 'table' then
    -- An ACL that lacks a command must neither lose a log nor leave a key that never expires.
    if value then
      call('SET', key, value, 'PXAT', deadline)
    elseif not isList then
      call('DEL', key)
    end
    error(reply.err, 0)
  end
end
