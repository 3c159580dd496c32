package replicated

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestTransfersToANodeWhoseLogHangsLeaveTheLeaderServing(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		leader, hung, mended := nameOf(term), r.others(term)[0], make(chan struct{})
		defer close(mended)
		r.disks[hung].SetHook(func(op vfs.Op) error {
			if isLogSync(op) {
				<-mended
			}
			return nil
		})
		r.write(term, 3)
		for try := range 3 {
			if term.node.Transfer(r.Context(), hung) == nil {
				r.Fatal("the transfer has succeeded")
			}
			if term = r.leadWithin(time.Second, leader); term == nil {
				r.Fatalf("no node serves after %d transfers have failed", try+1)
			}
			r.write(term, 1)
		}
	})
}

func TestATermWhoseOwnerIsSlowHoldsUpNoHandover(t *testing.T) {
	bubble(t, func(r *rig) {
		old := r.form()
		r.write(old, 3)
		begun := time.Now()
		r.must(old.node.Close())
		r.write(r.lead(r.others(old)...), 1)
		if took := time.Since(begun); took > 200*time.Millisecond {
			r.Errorf("the next batch was confirmed after %v on the simulated clock", took)
		}
	})
}

func TestATermEndsWhenOneDiskAloneWouldConfirm(t *testing.T) {
	bubble(t, func(r *rig) {
		term := r.form()
		r.pour(term, 10, 100, true)
		copied := make(chan struct{})
		defer close(copied)
		for _, name := range r.others(term) {
			r.wipe(name)
			r.disks[name] = vfs.NewMem()
			r.disks[name].SetHook(func(op vfs.Op) error {
				if strings.Contains(op.Path, copyPrefix) {
					<-copied
				}
				return nil
			})
			r.start(name)
			r.await(name+" to join", func() bool { return r.nodes[name].disk.cluster() != "" })
		}
		if err := storage.ApplyAndWait(term, new(storage.Batch)); err == nil {
			r.Error("a batch was confirmed while only the leader has a store")
		}
	})
}

func TestTheLeaseFollowsTheShortestElectionTimeout(t *testing.T) {
	bubble(t, func(r *rig) {
		r.tune = func(o *Options) {
			if o.Name == "a" { // It is the first to be given a longer one.
				o.ElectionTimeout = 4 * DefaultElectionTimeout
			}
		}
		old := r.form()
		r.write(old, 1)
		if r.isolate("a"); nameOf(old) != "a" {
			r.Fatal("the founder does not lead")
		}
		r.lead("b", "c")
		if left := time.Until(old.Status().LeaseEnds); left > 0 {
			r.Errorf("another node serves, and the old lease lasts for %v more", left)
		}
	})
}

// Raft's request to take the lead names no term, and may arrive long after the handover was given up.
func TestALateHandoverElectsNoOneDuringTheOldLease(t *testing.T) {
	bubble(t, func(r *rig) {
		old := r.form()
		r.write(old, 1)
		others := r.others(old)
		r.isolate(nameOf(old))
		to, _ := old.node.server(others[0])
		request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		carrier := r.nodes[others[1]].consensus.Load().transport                        // The request has left the leader before the cut.
		go carrier.TimeoutNow(to.ID, to.Address, request, new(raft.TimeoutNowResponse)) //nolint:errcheck // It may be refused.
		r.lead(others...)
		if left := time.Until(old.Status().LeaseEnds); left > 0 {
			r.Errorf("another node serves, and the old lease lasts for %v more", left)
		}
	})
}
