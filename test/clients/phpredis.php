<?php
// Prints what phpredis answers. The arguments are the ports to use in turn.

$servers = array_map(function ($port) {
    $server = new Redis;
    $server->connect('127.0.0.1', (int) $port);
    return $server;
}, array_slice($argv, 1));

$steps = [
    'flush' => fn ($r) => $r->flushAll(),
    'set' => fn ($r) => $r->set('s', 'a', ['nx', 'ex' => 3600]),
    'append' => fn ($r) => [$r->append('s', 'b'), $r->strlen('s')],
    'getset' => fn ($r) => [$r->getSet('s', '1.5'), $r->ttl('s')],
    'float' => fn ($r) => $r->incrByFloat('s', 0.25),
    'getdel' => fn ($r) => [$r->rawCommand('GETDEL', 's'), $r->get('s')],
    'incr' => fn ($r) => [$r->incr('order'), $r->incrBy('order', 10)],
    'hash' => fn ($r) => [$r->hMSet('h', ['b' => 1, 'a' => 'x']), $r->hIncrBy('h', 'b', 2), $r->hSetNx('h', 'a', 'y')],
    'fields' => fn ($r) => [$r->hGetAll('h'), $r->hMGet('h', ['a', 'none']), $r->type('h') === Redis::REDIS_HASH],
    'wrong type' => fn ($r) => [$r->get('h'), $r->getLastError()],
    'transaction' => fn ($r) => $r->watch('h') ? $r->multi()->hDel('h', 'a')->hLen('h')->exec() : null,
    'pipeline' => fn ($r) => $r->pipeline()->set('p', 1)->expire('p', 3600)->mget(['p', 'none'])->exec(),
    'script' => fn ($r) => $r->eval('return cjson.encode(redis.call("hgetall", ARGV[1]))', ['h']),
    'keys' => fn ($r) => $r->dbSize(),
];
foreach (array_keys($steps) as $turn => $name) {
    echo "$name: ", json_encode($steps[$name]($servers[$turn % count($servers)])), "\n";
}
