// Runs node-redis and ioredis, with their default settings, against the port in the first argument.
import assert from "node:assert/strict";
import Redis from "ioredis";
import { createClient, RESP_TYPES } from "redis";

const port = Number(process.argv[2]);

async function checkIDs(send) {
  const ids = await Promise.all(Array.from({ length: 1000 }, () => send("NEXTID")));
  ids.push(...(await send("NEXTIDS", "1000")));
  assert.equal(ids.length, 2000);
  assert.ok(BigInt(ids[0]) > Number.MAX_SAFE_INTEGER);
  ids.slice(1).forEach((id, i) => assert.ok(BigInt(id) > BigInt(ids[i]), `${id} follows ${ids[i]}`));
  await assert.rejects(send("NEXTIDS", "0"), /from 1 to 100000/);
}

const nodeRedis = await createClient({ url: `redis://127.0.0.1:${port}` }).connect();
await checkIDs((...words) => nodeRedis.sendCommand(words));
assert.equal((await nodeRedis.sendCommand(["DECODEID", "4194304"])).unix_ms, 1577836800001);
assert.equal((await nodeRedis.multi().addCommand(["NEXTID"]).ping().exec())[1], "PONG");
const { bf } = nodeRedis;
assert.equal(await bf.reserve("f", 0.001, 1000, { EXPANSION: 4 }), "OK");
assert.deepEqual([await bf.add("f", "a"), ...(await bf.mAdd("f", ["a", "b"]))], [true, false, true]);
assert.deepEqual(await bf.insert("g", ["a"], { CAPACITY: 10, ERROR: 0.01, NONSCALING: true }), [true]);
assert.deepEqual([await bf.exists("f", "b"), ...(await bf.mExists("f", ["a", "c"]))], [true, true, false]);
assert.deepEqual([await bf.card("f"), (await bf.info("f"))["Expansion rate"]], [2, 4]);
const binary = nodeRedis.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
for (let dump = await binary.bf.scanDump("f", 0); dump.iterator; dump = await binary.bf.scanDump("f", dump.iterator)) {
  await bf.loadChunk("copy", dump.iterator, dump.chunk);
}
assert.equal(await bf.exists("copy", "b"), true);
await nodeRedis.close();
console.log("node-redis passed");

const ioredis = new Redis(port, "127.0.0.1");
await checkIDs((...words) => ioredis.call(...words));
assert.deepEqual((await ioredis.multi().call("NEXTID").ping().exec())[1], [null, "PONG"]);
assert.equal(await ioredis.quit(), "OK");
console.log("ioredis passed");
