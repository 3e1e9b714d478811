// What a log in Redis really holds, read as docs/internals/storage.md describes it.

const [STATE_BYTES, HEADER_BYTES] = [47, 20];

function entryTimes(block) {
  const [start, timeBytes, unitBytes] = [block.readUIntLE(0, 6), block[6], block[7]];
  const width = timeBytes + unitBytes;
  return Array.from(
    { length: (block.length - HEADER_BYTES) / width },
    (_, entry) => start + block.readUIntLE(HEADER_BYTES + entry * width, timeBytes),
  );
}

/** How many of the key's entries still counted at its newest, and how many awaited removal. */
async function storedEntries(client, key, windowMs) {
  const isList = (await client.type(key)) === 'list';
  const blocks = isList ? await client.lrangeBuffer(key, 0, -1) : [await client.getBuffer(key)];
  blocks.push(blocks.pop().subarray(STATE_BYTES));
  const times = blocks.flatMap(entryTimes);
  const live = times.filter((time) => time > times.at(-1) - windowMs).length;
  return { live, expired: times.length - live };
}

module.exports = { storedEntries };
