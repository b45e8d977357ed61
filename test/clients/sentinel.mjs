// Prints IDs for ever, through a library's Sentinel mode. Arguments: the library, a password, and the sentinels.
import { setTimeout } from "node:timers/promises";

const [library, password, ...addresses] = process.argv.slice(2);
const sentinels = addresses.map((address) => ({ host: address.split(":")[0], port: Number(address.split(":")[1]) }));
const report = (error) => console.log(`error: ${error}`);

const libraries = {
  async ioredis() {
    const { Redis } = await import("ioredis");
    const client = new Redis({
      sentinels, name: "nextid", password, sentinelPassword: password,
      connectTimeout: 500, socketTimeout: 500, sentinelCommandTimeout: 500,
    });
    client.on("error", report);
    return () => client.call("NEXTID");
  },
  async "node-redis"() {
    const { createSentinel } = await import("redis");
    const options = { password, pingInterval: 200, socket: { connectTimeout: 500, socketTimeout: 500 } };
    const client = createSentinel({
      sentinelRootNodes: sentinels, name: "nextid", nodeClientOptions: options, sentinelClientOptions: options,
    });
    client.on("error", report);
    await client.connect();
    return () => client.sendCommand(false, ["NEXTID"]);
  },
};

const nextID = await libraries[library]();
for (;;) {
  await nextID().then(console.log, report);
  await setTimeout(50);
}
