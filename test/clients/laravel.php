<?php
// Prints what Laravel's RateLimiter, locks and throttle answer.
// The arguments are a driver, and the ports to use in turn.

use Illuminate\Cache\{RateLimiter, RedisStore, Repository};
use Illuminate\Redis\RedisManager;

error_reporting(E_ALL & ~E_DEPRECATED); // The libraries may be older than PHP.
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';
require 'Predis/Autoloader.php';
Predis\Autoloader::register();

$servers = array_map(
    fn ($port) => new RedisManager(null, $argv[1], ['default' => ['host' => '127.0.0.1', 'port' => (int) $port]]),
    array_slice($argv, 2),
);
$turn = 0;
$redis = function () use ($servers, &$turn) {
    return $servers[$turn++ % count($servers)];
};
$cache = fn () => new Repository(new RedisStore($redis()));
$limiter = fn () => new RateLimiter($cache());

function show(string $what, Closure $call): void
{
    try {
        echo "$what: ", json_encode($call()), "\n";
    } catch (Exception $error) {
        echo "$what: ", class_basename($error), " ", $error->getMessage(), "\n";
    }
}

show('flush', fn () => $cache()->getStore()->flush());
for ($i = 1; $i <= 7; $i++) {
    show("attempt $i", fn () => $limiter()->attempt('login', 5, fn () => 'ran', 3600));
    show("remaining after $i", fn () => $limiter()->remaining('login', 5));
}
show('hours to wait', fn () => round($limiter()->availableIn('login') / 3600));
show('clear', fn () => $limiter()->clear('login'));
for ($i = 1; $i <= 4; $i++) {
    show("hit $i", fn () => $limiter()->hit('login', 3600));
}
show('too many', fn () => $limiter()->tooManyAttempts('login', 5));
show('decrement', fn () => $cache()->decrement('login', 2));
show('attempts', fn () => $limiter()->attempts('login'));
show('put lower', fn () => $cache()->put('login', 1, 3600));
show('hit after put', fn () => $limiter()->hit('login', 3600));

$lock = $cache()->lock('report', 3600);
show('lock', fn () => $lock->get());
show('lock again', fn () => $cache()->lock('report', 3600)->get());
show('wait for it', fn () => $cache()->lock('report', 3600)->block(0));
show('release by another', fn () => $cache()->restoreLock('report', 'another')->release());
show('release by its owner', fn () => $cache()->restoreLock('report', $lock->owner())->release());
show('lock and run', fn () => $cache()->lock('report', 3600)->block(5, fn () => 'ran'));
show('lock for ever', fn () => $cache()->lock('report')->get());
show('force', fn () => $cache()->lock('report')->forceRelease());
show('lock after force', fn () => $cache()->lock('report')->get());

for ($i = 1; $i <= 4; $i++) {
    show("throttle $i", fn () => $redis()->throttle('api')->allow(3)->every(3600)->block(0)
        ->then(fn () => 'ran', fn () => 'refused'));
}
show('throttle hours', fn () => round($redis()->ttl('api') / 3600));
$funnel = function (int $depth) use ($redis, &$funnel) {
    return $redis()->funnel('jobs')->limit(2)->block(0)->then(fn () => $funnel($depth + 1), fn () => $depth);
};
show('funnel', fn () => [$funnel(0), $funnel(0)]);
