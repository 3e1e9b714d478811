-- The whole of a script whose `perform(key, request, unique)` talks to Redis itself, and gives a call's answer.

local answers, reply = {}, {}
for index = 1, accountCount do
  answers[index] = {}
end
for _, item in ipairs(readCalls(answers)) do
  local ok, result = pcall(perform, KEYS[item.index], item.request, nonce + item.number)
  if ok then
    appendAll(answers[item.index], result)
  else
    reply[item.index] = { 0, type(result) == 'table' and result.err or result }
  end
end
for index = 1, accountCount do
  reply[index] = reply[index] or packAnswers(answers[index])
end
reply[accountCount + 1] = struct.pack('<I6I6', nonce, now)
return reply
