// Runs node-redis and ioredis, with their default settings, against the port in the first argument.
import assert from "node:assert/strict";
import Redis from "ioredis";
import { createClient } from "redis";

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
await nodeRedis.close();
console.log("node-redis passed");

const ioredis = new Redis(port, "127.0.0.1");
await checkIDs((...words) => ioredis.call(...words));
assert.deepEqual((await ioredis.multi().call("NEXTID").ping().exec())[1], [null, "PONG"]);
assert.equal(await ioredis.quit(), "OK");
console.log("ioredis passed");
