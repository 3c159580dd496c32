package core

import "github.com/ferrymq/ferry/core/policy"

type tweak func(*policy.Settings)

// everywhere gives every destination the default policy, as changed.
func everywhere(change func(*policy.Policy)) tweak {
	return func(s *policy.Settings) {
		p := policy.Default()
		change(&p)
		s.Policies.Default = &p
	}
}

var smallLimit = smallMemory(policy.StoreCursor)

func smallMemory(cursor policy.Cursor) tweak {
	return everywhere(func(p *policy.Policy) { p.QueueCursor, p.MemoryLimitBytes = cursor, 64<<10 })
}

func vmLimit(when *policy.WhenFull) tweak {
	return everywhere(func(p *policy.Policy) {
		p.QueueCursor, p.SubscriberCursor, p.MemoryLimitBytes, p.WhenFull = policy.VMCursor, policy.VMCursor, 64<<10, when
	})
}

func brokerMemory(bytes int64) tweak {
	return func(s *policy.Settings) { s.Limits.MemoryBytes = bytes }
}

func destinationLimit(n int) tweak { return func(s *policy.Settings) { s.Limits.Destinations = n } }

func retrying(retry policy.Retry) tweak {
	return func(s *policy.Settings) { s.Retries.Default = &retry }
}

const dlq = "ActiveMQ.DLQ"
