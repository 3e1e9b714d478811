return function()
  key, nonce = KEYS[index], firstNonce + index
  local perform
  if layout == ZSET_LAYOUT then
    perform = operation <= PEEK and decideOnZset or zsetOperation
  else
    perform = operation <= PEEK and decide or compactOperation
  end
  perform()
end
