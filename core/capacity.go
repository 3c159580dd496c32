package core

// checkRoom refuses a client's wish for one more destination or subscription at
// the limit. With the registry locked, its answer holds until that is released.
func (b *Broker) checkRoom() error {
	if limit := b.Limits().Destinations; b.registry.size.Load() >= int64(limit) {
		return refuse(ErrLimit, "the broker is at its limit of %d destinations and subscriptions (limits.destinations)", limit)
	}
	return nil
}

// Population counts the sessions, destinations and subscriptions: what takes
// memory however few messages there are. Unlike Stats, it takes no lock.
func (b *Broker) Population() int { return int(b.registry.size.Load() + b.sessions.size.Load()) }
