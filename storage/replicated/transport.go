package replicated

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/ferrymq/ferry/storage/internal/waits"
	"github.com/ferrymq/ferry/storage/replicated/internal/port"
	"github.com/ferrymq/ferry/storage/replicated/internal/replica"
)

const (
	// callPatience is how long a call to another node may make no progress.
	callPatience = 2 * time.Second
	retryDelay   = 50 * time.Millisecond
	// idleConnections are kept to each node: one for entries, and one for heartbeats.
	idleConnections = 2
)

var errOverloaded = errors.New("the node's store is far behind its log")

// transport is raft's own, on the cluster port, with what a leader must learn from its calls or add to them.
type transport struct {
	*raft.NetworkTransport
	node    *Node
	log     *logStore
	streams *streams
	calls   chan raft.RPC
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	t := &transport{node: n, calls: make(chan raft.RPC), streams: &streams{ctx: n.ctx, port: n.port, address: n.address(), servers: n.servers, accepted: make(chan net.Conn)}}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: logger, MaxPool: idleConnections,
		MaxRPCsInFlight: 1, // What arrives during one call shares the next, as it does a sync.
	})
	n.running.Go(t.passCallsOn)
	return t
}

func (t *transport) Consumer() <-chan raft.RPC { return t.calls }

func (t *transport) passCallsOn() {
	for done := t.node.ctx.Done(); ; {
		select {
		case call := <-t.NetworkTransport.Consumer():
			if _, isHandover := call.Command.(*raft.TimeoutNowRequest); isHandover {
				t.node.running.Go(func() { t.acceptHandover(call) })
			} else if req, isVote := call.Command.(*raft.RequestVoteRequest); isVote && asksToStepDown(req) {
				t.node.running.Go(func() { t.stepDown(req, call) })
			} else {
				t.passOn(call)
			}
		case <-done:
			return
		}
	}
}

func (t *transport) passOn(call raft.RPC) {
	select {
	case t.calls <- call:
	case <-t.node.ctx.Done():
	}
}

// SetHeartbeatHandler keeps heartbeats from waiting for the disk. Raft's handler would change the term and the state
// under the feet of its main goroutine, so it gets only those that change neither, while that goroutine waits for a sync.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	handledAside := func(call raft.RPC) bool {
		t.log.mu.Lock()
		defer t.log.mu.Unlock()
		r := t.node.raft()
		aside := t.log.waiting && r != nil && r.State() == raft.Follower && r.CurrentTerm() == call.Command.(*raft.AppendEntriesRequest).Term
		if aside {
			handle(call)
		}
		return aside
	}
	t.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) {
		for !handledAside(call) {
			select {
			case t.calls <- call:
				return
			case <-t.node.ctx.Done():
				return
			case <-time.After(retryDelay / 5):
			}
		}
	})
}

// AppendEntries repeats a call that fails, since raft would wait for up to ten seconds after a node has come back.
func (t *transport) AppendEntries(id raft.ServerID, address raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	n, through := t.node, req.PrevLogEntry+uint64(len(req.Entries))
	// A follower would take its own later entries for committed too, which may be those of an old leader.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, through, n.disk.log.Durable())
	call := func() error {
		if err := n.ctx.Err(); err != nil { // The entries may be made up: see logStore.GetLog.
			return err
		}
		if len(req.Entries) > 0 && n.peers.isOverloaded(Member{Name: string(id), Address: string(address)}) {
			return errOverloaded
		}
		begun := time.Now()
		err := t.NetworkTransport.AppendEntries(id, address, req, resp)
		if err == nil && resp.Success && resp.Term == req.Term {
			n.progress.answered(id, req.Term, begun, through)
			n.progress.renewLease(req.Term, n.servers())
		}
		return err
	}
	if through == 0 { // It is a heartbeat.
		return withFreshConnection(call)
	}
	return t.persist(id, req.Term, call, func(error) bool { return true })
}

// InstallSnapshot offers the leader's checkpoint for as long as the node is fetching an image that reaches it.
func (t *transport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	n := t.node
	n.progress.update(id, req.Term, func(f *follower) { f.checkpoint = req.LastLogIndex })
	call := func() error { return t.NetworkTransport.InstallSnapshot(id, address, req, resp, data) }
	return t.persist(id, req.Term, call, func(err error) bool {
		first, _ := n.disk.log.Bounds()
		p := n.peers.get(Member{Name: string(id), Address: string(address)})
		return first <= req.LastLogIndex+1 && (!p.isVoting() || strings.Contains(err.Error(), replica.ErrBehind.Error()))
	})
}

// persist repeats a call while this node leads and the other is a member.
func (t *transport) persist(id raft.ServerID, term uint64, call func() error, mayPass func(error) bool) error {
	for n := t.node; ; {
		err := call()
		if err == nil || !mayPass(err) || !waits.Sleep(n.ctx, retryDelay) || !n.leadsIn(term) {
			return err
		}
		if _, isMember := n.server(string(id)); !isMember {
			return err
		}
	}
}

// withFreshConnection repeats a call that fails at once, as each idle connection to a node that has restarted does.
func withFreshConnection(call func() error) (err error) {
	for tries, begun := 0, time.Now(); tries <= idleConnections && time.Since(begun) < retryDelay; tries++ {
		if err = call(); err == nil {
			break
		}
	}
	return err
}

func (t *transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return withFreshConnection(func() error { return t.NetworkTransport.RequestVote(id, address, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return withFreshConnection(func() error { return t.NetworkTransport.RequestPreVote(id, address, req, resp) })
}

// streams is a raft.StreamLayer on the cluster port. The node's end closes all of its connections.
type streams struct {
	ctx      context.Context
	port     *port.Port
	address  string
	servers  func() []raft.Server
	accepted chan net.Conn
}

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	servers := s.servers()
	i := slices.IndexFunc(servers, func(server raft.Server) bool { return server.Address == address })
	if i < 0 {
		return nil, fmt.Errorf("no member is at %s", address)
	}
	ctx, cancel := context.WithTimeout(s.ctx, callPatience)
	defer cancel()
	conn, err := s.port.Dial(ctx, string(servers[i].ID), string(address), forRaft, "")
	if err != nil {
		return nil, err
	}
	return port.Impatient{Conn: s.bind(conn), Patience: callPatience}, nil
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) adopt(call *port.Call) error {
	conn := s.bind(call.Accept())
	select {
	case s.accepted <- conn:
		return nil
	case <-s.ctx.Done():
		return conn.Close()
	}
}

func (s *streams) bind(conn net.Conn) net.Conn { return boundConn{conn, closeWhenDone(s.ctx, conn)} }

type boundConn struct {
	net.Conn
	close func()
}

func (c boundConn) Close() error {
	c.close()
	return nil
}

func (s *streams) Close() error    { return nil }
func (s *streams) Addr() net.Addr  { return s }
func (s *streams) Network() string { return "tcp" }
func (s *streams) String() string  { return s.address }
