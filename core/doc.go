// Package core is the broker: it routes messages to queues, and dispatches them
// to consumers. It knows no socket and no frame. A front-end opens a [Session]
// for each client, and works through its [Producer], [Consumer] and [Tx].
//
// Everything that holds messages is a queue: a named queue, and each kind of
// subscription. A topic only routes.
//
// Every movement of messages is a change: arrivals in queues and departures from
// them, which reach the store as one batch. Sends, acknowledgements,
// transactions, dead letters, retries and an operator's moves are all changes.
//
// # Locks
//
// In the order in which they may be taken:
//
//	registry.mu    what exists, and who subscribes to what
//	Broker.commits orders stored messages; only its holder locks several queues
//	queue.mu       the cursor, the consumers attached and the counters
//	Consumer.mu    the outbox and the unsettled deliveries
//	Session.mu     tickets, and the consumers that are ready
//
// The other mutexes are leaves. No lock is held across I/O, and a non-persistent
// message takes none that its destination shares with another.
//
// # Goroutines
//
// A queue has none. It is dispatched by whoever changed it, and starts a
// short-lived one for each piece of I/O. The broker has one each for the agenda,
// the delayed messages, the advisories, the blocked producers and the memory limit.
package core
