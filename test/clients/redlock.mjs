// Takes node's redlock through its life, against the port in the first argument.
import assert from "node:assert/strict";
import Redis from "ioredis";
import Redlock from "redlock";

const client = new Redis(Number(process.argv[2]), "127.0.0.1");
const once = new Redlock([client], { retryCount: 0 });
const retrying = new Redlock([client], { retryCount: 1000, retryDelay: 10, retryJitter: 0 });

let lock = await once.acquire(["a", "b"], 100_000);
await assert.rejects(once.acquire(["b", "c"], 1000));
lock = await lock.extend(200_000);
assert.ok((await client.ttl("a")) > 100);
await lock.release();
assert.equal(await client.exists("a", "b", "c"), 0);

const expiring = await once.acquire(["a"], 200);
await retrying.using(["a"], 100_000, () => assert.rejects(expiring.release()));
assert.equal(await client.exists("a"), 0);

await client.quit();
console.log("redlock passed");
