# Prints IDs for ever, through redis-rb's Sentinel mode. Arguments: a password, and the sentinels.
require "redis"

password, *addresses = ARGV
sentinels = addresses.map do |address|
  host, port = address.split(":")
  { host: host, port: port.to_i, password: password }
end
client = Redis.new(url: "redis://nextid", sentinels: sentinels, role: :master, password: password, timeout: 0.5)

$stdout.sync = true
loop do
  begin
    puts client.call("NEXTID")
  rescue Redis::BaseError => e
    puts "error: #{e}"
  end
  sleep 0.05
end
