"""Prints what redis-py answers in RESP3. The arguments are the ports to use in turn."""

import itertools
import sys

import redis

servers = [redis.Redis(host="127.0.0.1", port=int(port), protocol=3, decode_responses=True) for port in sys.argv[1:]]
steps = {
    "flush": lambda r: r.flushall(),
    "set": lambda r: r.set("s", "a", nx=True, ex=3600),
    "append": lambda r: [r.append("s", "b"), r.strlen("s")],
    "getex": lambda r: [r.getex("s", persist=True), r.ttl("s"), r.getex("none")],
    "getset": lambda r: r.getset("s", 1.5),
    "float": lambda r: r.incrbyfloat("s", 0.25),
    "getdel": lambda r: [r.getdel("s"), r.getdel("s")],
    "incr": lambda r: [r.incr("order"), r.incr("order", 10)],
    "hash": lambda r: [r.hset("h", mapping={"b": 1, "a": "x"}), r.hincrby("h", "b", 2), r.hincrbyfloat("h", "c", 0.1)],
    "fields": lambda r: [r.hgetall("h"), r.hgetall("none"), r.hmget("h", "a", "none"), list(r.hscan_iter("h"))],
    "transaction": lambda r: r.pipeline().hdel("h", "a").hkeys("h").hexists("h", "a").execute(),
    "script": lambda r: r.register_script("return {map={n=cjson.decode(ARGV[1]).n}}")(args=['{"n": 7}']),
    "memory": lambda r: [r.memory_usage("h") > 0, r.memory_usage("none")],
    "keys": lambda r: sorted(r.scan_iter()),
}
for (name, step), server in zip(steps.items(), itertools.cycle(servers)):
    print(f"{name}: {step(server)}")
