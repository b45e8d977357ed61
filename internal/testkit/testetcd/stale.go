package testetcd

import (
	"context"
	"slices"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// StaleReads makes a Server answer as a member does that has been paused, in the versions with that fault.
type StaleReads struct {
	revision atomic.Int64
	// Served counts the stale answers.
	Served atomic.Int64
}

// AllowStaleReads must come before Start.
func (s *Server) AllowStaleReads() *StaleReads {
	stale := &StaleReads{}
	interceptor := grpc.ChainUnaryInterceptor(stale.intercept)
	s.Config.GRPCAdditionalServerOptions = append(s.Config.GRPCAdditionalServerOptions, interceptor)
	return stale
}

// From answers the transactions that only read from an old revision, or for 0 from the latest again.
func (s *StaleReads) From(revision int64) { s.revision.Store(revision) }

func (s *StaleReads) intercept(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	txn, isTxn := request.(*pb.TxnRequest)
	revision := s.revision.Load()
	writes := func(op *pb.RequestOp) bool { return op.GetRequestRange() == nil }
	if !isTxn || revision == 0 || slices.ContainsFunc(slices.Concat(txn.Success, txn.Failure), writes) {
		return handle(ctx, request)
	}
	for _, op := range txn.Success {
		op.GetRequestRange().Revision = revision
	}
	response, err := handle(ctx, request)
	if err == nil {
		response.(*pb.TxnResponse).Header.Revision = revision
		s.Served.Add(1)
	}
	return response, err
}
