package route

import "github.com/ferrymq/ferry/core/internal/queue"

// Contents is what exists at one moment.
type Contents struct {
	// Queues has the subscriptions too, of which there are so many.
	Queues        []*queue.Queue
	Subscriptions int
	// Dormant counts the empty queues that are left out of Queues.
	Dormant int
	Topics  []*Topic
	// Retired accounts for those and for the queues that are gone, so that each counts once.
	Retired queue.Counters
	// Unheard counts the sends that have reached no queue.
	Unheard int64
}

func (r *Registry) Contents() Contents {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.contentsLocked(false)
}

// ContentsWithDormant has copies of the dormant queues among the others, for a caller that changes nothing.
func (r *Registry) ContentsWithDormant() Contents {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.contentsLocked(true)
}

func (r *Registry) contentsLocked(withDormant bool) Contents {
	all := Contents{
		Queues:  make([]*queue.Queue, 0, int(r.size.Load())-r.destinations.countDormant()),
		Retired: r.Retired.Counters(), Unheard: r.Retired.Unheard.Load(),
	}
	r.destinations.addTo(&all, withDormant)
	r.Subscriptions.addToLocked(&all)
	for _, t := range all.Topics {
		all.Unheard += t.Unheard.Load()
	}
	return all
}
