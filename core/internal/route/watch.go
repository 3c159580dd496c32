package route

import "github.com/ferrymq/ferry/core/message"

// TemporaryWatcher is called under the registry's lock, so it must not block or call the core.
type TemporaryWatcher interface {
	Temporary(d message.Destination, exists bool)
}

// WatchTemporaries sets a session's watcher, and tells it of those that exist. nil removes it.
func (r *Registry) WatchTemporaries(session uint64, w TemporaryWatcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w == nil {
		delete(r.watchers, session)
		return
	}
	r.watchers[session] = w
	r.destinations.eachTemporary(func(d message.Destination) { w.Temporary(d, true) })
}

// announceLocked tells that a destination has been made or deleted.
func (r *Registry) announceLocked(d message.Destination, made bool) {
	if r.Advisor.adviseOfDestination(d, made); d.Kind.IsTemporary() {
		for _, w := range r.watchers {
			w.Temporary(d, made)
		}
	}
}
