// Prints what rate-limiter-flexible answers, using the ports in the arguments in turn.
import Redis from "ioredis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";

const clients = process.argv.slice(2).map((port) => new Redis(Number(port), "127.0.0.1"));
const inTurn = (options) => {
  const limiters = clients.map((storeClient) =>
    new RateLimiterRedis({ storeClient, points: 10, duration: 3600, ...options }));
  let turn = 0;
  return () => limiters[turn++ % limiters.length];
};

// Time is in whole hours, so that the two runs agree however slow they are.
const describe = (result) =>
  result instanceof RateLimiterRes
    ? `${result.consumedPoints} used, for ${Math.round(result.msBeforeNext / 3.6e6)} h`
    : String(result);
const show = async (what, call) =>
  console.log(`${what}: ${await call.then(describe, (refusal) => `refused, ${describe(refusal)}`)}`);

const limiter = inTurn({});
for (let i = 1; i <= 12; i++) await show(`consume ${i}`, limiter().consume("steady"));
await show("get", limiter().get("steady"));
await show("delete", limiter().delete("steady"));
await show("consume after delete", limiter().consume("steady"));

await show("penalty", limiter().penalty("banned", 20)); // more than the count that a block sets
await show("block", limiter().block("banned", 7200));
await show("consume while blocked", limiter().consume("banned"));

await show("consume before reward", limiter().consume("rewarded", 8));
await show("reward", limiter().reward("rewarded", 5));
await show("consume after reward", limiter().consume("rewarded", 6));
await show("set lower", limiter().set("rewarded", 2, 3600));
await show("consume after set", limiter().consume("rewarded"));

const blocking = inTurn({ points: 2, blockDuration: 7200 });
for (let i = 1; i <= 4; i++) await show(`consume ${i} with blockDuration`, blocking().consume("greedy"));

const rush = await Promise.allSettled(Array.from({ length: 30 }, () => limiter().consume("rush")));
console.log(`allowed at once: ${rush.filter(({ status }) => status === "fulfilled").length}`);
console.log(`errors: ${rush.filter(({ reason }) => reason instanceof Error).length}`);

await Promise.all(clients.map((client) => client.quit()));
