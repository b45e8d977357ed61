package test

import "testing"

// The first release fitted as many.
func TestFiltersTakeOneOperationOfATransaction(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	owner, other := cluster.start().dial(), cluster.start().dial()
	reply, _ := transact(owner, append(each("SET k# v", 127), "BF.ADD f a", "BF.ADD g a")...)
	expectReply(t, reply, "[+OK")
	reply, _ = transact(other, append(each("SET k# w", 127), "DEL g")...)
	expectReply(t, reply, "[+OK")
	owner.Script("GET k126 -> $w\nBF.EXISTS f a -> :1\nBF.EXISTS g a -> :0")

	reply, _ = transact(owner, append(each("SET k# x", 128), "BF.ADD h a")...)
	expectReply(t, reply, "-EXECABORT")
}
