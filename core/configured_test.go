package core

import (
	"testing"

	"github.com/ferrymq/ferry/core/policy"
)

func TestClientMayLeaveOutWhatRabbitMQWouldHaveSupplied(t *testing.T) {
	bubble(t, func(r *rig) {
		p, quorum := r.connect(), policy.Arguments{}.AsQuorum()
		p.declareAs(QueueSpec{Name: "own", Durable: true, Arguments: quorum})
		_, err := p.Queues.Declare(QueueSpec{Name: "q", Durable: true})
		r.must(err)
		_, err = p.Queues.Declare(QueueSpec{Name: "own", Durable: true})
		r.wantError(err, ErrInvalid)

		r.must(p.Exchanges.Declare(policy.Exchange{Name: "x", AutoDelete: true}))
		r.wantError(p.Exchanges.Declare(policy.Exchange{Name: "x", Alternate: "other"}), ErrInvalid)
		r.wantError(p.Exchanges.Declare(policy.Exchange{Name: "x", Type: policy.FanoutExchange}), ErrInvalid)
	}, func(s *policy.Settings) {
		s.Exchanges = []policy.Exchange{{Name: "x", Alternate: "amq.fanout"}}
		s.Queues = []policy.Queue{{Name: "q", Arguments: policy.Arguments{}.AsQuorum()}}
	})
}
