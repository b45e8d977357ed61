// Package generator makes Snowflake IDs: positive 64-bit integers that sort by
// time and never repeat, whatever the clock does.
//
// An ID packs a tick of time, a node number and a sequence number, as its
// [Layout] says. A [Generator] keeps tick and sequence in one atomic counter
// that only rises. Its lanes take short runs from that counter, so goroutines on
// different cores seldom touch the same memory.
//
// # What is promised
//
// IDs from one [Lane] strictly increase. Across lanes, a call that starts 2 ms
// after another has returned gets a larger ID.
//
// With a [Store], no ID is issued above a time ceiling that is already durable,
// and each start begins above the stored ceiling. A crash therefore repeats
// nothing, even if the clock is wrong afterwards. Without a Store, a restart is
// only as safe as the clock.
//
// Generators that run at the same time need different [Config.Node] values and
// different stores. [NewOnLease] takes both from a nextid server instead.
package generator
