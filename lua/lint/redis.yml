# What Redis adds to Lua 5.1, as far as the scripts use it.
base: lua51
globals:
  KEYS: { any: true }
  ARGV: { any: true }
  redis.call: { args: [{ type: "..." }] }
  redis.pcall: { args: [{ type: "..." }] }
  redis.error_reply: { args: [{ type: string }] }
  struct.pack: { args: [{ type: string }, { type: "..." }] }
  struct.unpack: { args: [{ type: string }, { type: string }, { type: number, required: false }] }
