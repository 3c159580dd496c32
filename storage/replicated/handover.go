package replicated

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// A handover's election does not wait for the leader's lease to end. Raft's request for one names no term, so it may
// be one that was given up long ago, by a leader that has served again since. So the successor first has the leader
// step down, by asking for its vote in the next term. That request shows no log, so the vote is kept for the election.

func asksToStepDown(req *raft.RequestVoteRequest) bool {
	return req.LeadershipTransfer && req.LastLogTerm == 0
}

// acceptHandover is the successor's part.
func (t *transport) acceptHandover(call raft.RPC) {
	// A node that has just started learns who leads from the next heartbeat.
	if t.awaitNews(t.node.options.ElectionTimeout, t.knowsLeader) && t.deposeLeader(t.node.raft()) {
		t.passOn(call)
	} else {
		call.Respond(nil, errors.New("the node cannot confirm that its leader has stepped down"))
	}
}

func (t *transport) knowsLeader() bool {
	leader, _ := t.node.leader()
	return leader.Name != ""
}

func (t *transport) deposeLeader(r *raft.Raft) bool {
	term, own := r.CurrentTerm(), raft.ServerID(t.node.options.Name)
	address, leader := r.LeaderWithID()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(own), Addr: t.EncodePeer(own, t.LocalAddr())}
	var resp raft.RequestVoteResponse
	return leader != "" && leader != own &&
		t.RequestVote(leader, address, &raft.RequestVoteRequest{RPCHeader: header, Term: term + 1, LeadershipTransfer: true}, &resp) == nil &&
		resp.Term > term && r.CurrentTerm() == term
}

// stepDown is the leader's part. Raft would answer only once it has saved the new term, and a disk that hangs may be why it hands over.
func (t *transport) stepDown(req *raft.RequestVoteRequest, call raft.RPC) {
	t.passOn(raft.RPC{Command: req, RespChan: make(chan raft.RPCResponse, 1)})
	if t.awaitNews(callPatience, func() bool { return !t.node.leadsIn(req.Term - 1) }) {
		call.Respond(&raft.RequestVoteResponse{Term: req.Term}, nil)
	} else {
		call.Respond(nil, errors.New("the leader has not stepped down"))
	}
}

// awaitNews reports whether something about who leads has come to hold in time.
func (t *transport) awaitNews(patience time.Duration, holds func() bool) bool {
	n, late := t.node, time.After(patience)
	for changed := n.changed.next(); !holds(); changed = n.changed.next() {
		select {
		case <-changed:
		case <-late:
			return false
		case <-n.ctx.Done():
			return false
		}
	}
	return true
}
