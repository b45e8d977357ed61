package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// Check fails for a rule that names neither a command or category of ours nor one of Redis's.
// A misspelt -flushall must not pass in silence, yet a file from Redis may well say -debug.
func (users *Users) Check(commands *command.Registry) error {
	categories := Categories(commands)
	for _, user := range users.All() {
		for _, s := range user.selectors {
			for _, rule := range s.Commands {
				if err := checkName(rule, commands, categories); err != nil {
					return users.errorAt(user.line, ruleError([]string{spell(rule)}, 0, err))
				}
			}
		}
	}
	return nil
}

func checkName(rule command.Rule, commands *command.Registry, categories []string) error {
	if rule.Group != "" && !slices.Contains(categories, rule.Group) {
		return fmt.Errorf("there is no such category; there are %s", strings.Join(categories, ", "))
	}
	if rule.FullName == "" || commands.Named(rule.FullName) != nil {
		return nil
	}
	name, sub, hasSub := strings.Cut(rule.FullName, "|")
	subcommands, hasSubcommands := redisSubcommands[name]
	module, _, inModule := strings.Cut(name, ".")
	inRedisModule := inModule && slices.Contains(redisModules, module)
	inRedis := hasSubcommands || slices.Contains(redisCommands, name) || inRedisModule
	switch ours := commands.Named(name); {
	case !hasSub && inRedis, hasSubcommands && (sub == "help" || slices.Contains(strings.Fields(subcommands), sub)):
		return nil
	case inRedis && !hasSubcommands && ours == nil:
		return nil // Whatever its first argument, the command cannot run here.
	case hasSub && ours != nil && len(ours.Children) == 0:
		return fmt.Errorf("a rule cannot depend on a command's first argument; write +%s or -%[1]s", name)
	}
	return errors.New("there is no such command, here or in Redis")
}

// Categories lists what may follow an @: Redis's categories, and then our families.
func Categories(commands *command.Registry) []string {
	names := append(category.All.Names(), emptyCategories...)
	for _, family := range commands.Families() {
		if !slices.Contains(names, family.Group) {
			names = append(names, family.Group)
		}
	}
	return names
}

// CategoriesOf lists the categories that a command is in, with its family's last.
func CategoriesOf(cmd *command.Command) []string {
	names := cmd.Access.Categories.Names()
	if category.Named(cmd.Group) == 0 {
		names = append(names, cmd.Group)
	}
	return names
}

// CommandsIn lists the commands that allowing a category allows.
func CommandsIn(name string, commands *command.Registry) (names []string) {
	rule := categoryRule(true, name)
	for _, cmd := range commands.All() {
		if cmd.Run != nil && !cmd.Access.IsForPeers() && rule.Covers(cmd) {
			names = append(names, cmd.FullName)
		}
	}
	return names
}

// categoryRule makes the rule for an @name. A name that is not one of Redis's categories is taken to be a family's.
func categoryRule(allows bool, name string) command.Rule {
	if set := category.Named(name); set != 0 {
		return command.Rule{Allows: allows, Categories: set}
	}
	return command.Rule{Allows: allows, Group: name}
}

// emptyCategories are those of Redis and its modules in which we have no command.
var emptyCategories = strings.Fields(
	"set sortedset list array hyperloglog geo stream json search timeseries cuckoo cms topk tdigest")

// redisModules start the names of the commands of the modules that come with Redis. BF is left out, since it is ours.
var redisModules = strings.Fields("json ft _ft ts cf cms topk tdigest")

// redisCommands are those of Redis 8.8 that have no subcommands, less the ones that we have always had.
var redisCommands = strings.Fields(`
	append arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext
	arop arring arscan arseek arset asking bf.debug bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos
	blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin copy debug delex digest dump eval_ro evalsha_ro
	failover fcall fcall_ro flushall flushdb geoadd geodist geohash geopos georadius georadius_ro georadiusbymember
	georadiusbymember_ro geosearch geosearchstore getbit getdel getex getset hdel hexists hexpire hexpireat
	hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hpersist hpexpire hpexpireat
	hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incrbyfloat increx lastsave lcs lindex
	linsert llen lmove lmpop lolwut lpop lpos lpush lpushx lrange lrem lset ltrim migrate monitor move msetex pfadd
	pfcount pfdebug pfmerge pfselftest psubscribe psync publish punsubscribe randomkey readonly readwrite replconf
	replicaof restore restore-asking role rpop rpoplpush rpush rpushx sadd save scard sdiff sdiffstore setbit
	setrange shutdown sinter sintercard sinterstore sismember slaveof smembers smismember smove sort sort_ro spop
	spublish srandmember srem sscan ssubscribe strlen subscribe substr sunion sunionstore sunsubscribe swapdb sync
	touch trimslots unsubscribe vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr
	vsim wait waitaof xack xackdel xadd xautoclaim xcfgset xclaim xdel xdelex xidmprecord xlen xnack xpending xrange
	xread xreadgroup xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore
	zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex zrangebyscore zrangestore zrank zrem
	zremrangebylex zremrangebyrank zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore
	zunion zunionstore`)

// redisSubcommands leaves out HELP, which each has. SENTINEL is ours too, but only on the sentinel port.
var redisSubcommands = map[string]string{
	"acl":    "deluser genpass save setuser",
	"client": "getredir no-evict no-touch pause reply trackinginfo unblock unpause",
	"cluster": `addslots addslotsrange bumpepoch count-failure-reports countkeysinslot delslots delslotsrange failover
		flushslots forget getkeysinslot info keyslot links meet migration myid myshardid nodes replicas replicate reset
		saveconfig set-config-epoch setslot shards slaves slot-stats slots syncslots`,
	"command":  "getkeys getkeysandflags list",
	"config":   "resetstat rewrite set",
	"function": "delete dump flush kill list load restore stats",
	"hotkeys":  "get reset start stop",
	"latency":  "doctor graph histogram history latest reset",
	"memory":   "doctor malloc-stats purge stats usage",
	"module":   "list load loadex unload",
	"object":   "encoding freq idletime refcount",
	"pubsub":   "channels numpat numsub shardchannels shardnumsub",
	"script":   "debug kill",
	"sentinel": `ckquorum config debug failover flushconfig get-master-addr-by-name info-cache is-master-down-by-addr
		master masters monitor myid pending-scripts remove replicas reset sentinels set simulate-failure slaves`,
	"slowlog": "",
	"xgroup":  "create createconsumer delconsumer destroy setid",
	"xinfo":   "consumers groups stream",
}
