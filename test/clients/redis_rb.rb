# Prints what redis-rb answers. The arguments are the ports to use in turn.

require "redis"

servers = ARGV.map { |port| Redis.new(host: "127.0.0.1", port: Integer(port)) }.cycle
{
  flush: ->(r) { r.flushdb },
  set: ->(r) { r.set("s", "a", nx: true, ex: 3600) },
  append: ->(r) { [r.append("s", "b"), r.strlen("s")] },
  getex: ->(r) { [r.getex("s", persist: true), r.ttl("s")] },
  getset: ->(r) { r.getset("s", 1.5) },
  float: ->(r) { r.incrbyfloat("s", 0.25) },
  getdel: ->(r) { [r.getdel("s"), r.get("s")] },
  incr: ->(r) { [r.incr("order"), r.incrby("order", 10)] },
  hash: ->(r) { [r.hset("h", "b" => 1, "a" => "x"), r.hincrby("h", "b", 2), r.hincrbyfloat("h", "c", 0.1)] },
  fields: ->(r) { [r.hgetall("h").to_a, r.hscan_each("h", match: "[ab]").to_a, r.type("h")] },
  transaction: ->(r) { r.watch("h") { r.multi { |t| t.hdel("h", "a") && t.hlen("h") } } },
  pipeline: ->(r) { r.pipelined { |p| p.set("p", 1) && p.mget("p", "none") } },
  script: ->(r) { r.evalsha(r.script(:load, "#!lua\nreturn bit.band(redis.call('hget', 'h', 'b'), 2)")) },
  keys: ->(r) { r.scan_each.sort },
}.each { |name, step| puts "#{name}: #{step.call(servers.next).inspect}" }
