// Package core is the broker: it routes messages to queues, and dispatches them
// to consumers. It knows no socket and no frame. A front-end opens a [Session]
// for each client, and works through its [Producer], [Consumer] and [Tx]. An operator works through [Admin].
//
// A Session leaves its work to parts that keep their own state: [Destinations], [Queues], [Exchanges] and [XA] for
// the front-end, and within this package its rights, its consumers, and its changes on their way to the disk.
//
// This package is the door. It checks rights and limits, reserves room, and confirms. The work is
// done in core/internal, whose packages each call only those beneath them:
//
//	settle    turns outcomes, expiries, holds and due messages into changes
//	route     turns destinations into lists of queues
//	exchange  keeps exchanges and bindings, and finds those that a message matches
//	commit    numbers a change, stores it, and hands it to its queues
//	duplicate remembers the messages that are not to be taken again
//	queue     keeps one backlog
//	dispatch  chooses a consumer, with no I/O
//	quota     grants memory, and wakes those who wait
//
// # Locks
//
// One that is held may be followed only by one further down:
//
//	branch.mu                 an XA branch, while a session works in it
//	settle.Scheduler.moving   delayed messages are being delivered or cancelled
//	announcements.mu          the producers that advisories tell of
//	route.Registry.mu         what exists, who subscribes to what, and what is bound to what
//	route.Topic.mu            a topic's history
//	commit.Pipeline.Ordering  the commit lock; only its holder locks several queues
//	queue.Queue.mu            the cursor, the dispatcher and the counters
//	dispatch.Consumer.mu      the outbox and the unsettled deliveries
//	dispatch.Connection.mu    the consumers that are ready
//
// No lock is taken under any other, such as those of the timers or of a Session's parts, except that
// quota.Waits asks the store and the scratch area for their state under its own.
//
// Scheduler.moving is held across a read and a sync, and the scratch area has one that is held across a write.
// A branch's is held while a closed consumer's message is read again. No other is held across I/O.
//
// A non-persistent message takes only the locks of its own queues and consumers, unless it is transacted,
// delayed, on a topic with strict order, or in one change with a stored message. Then it takes the commit lock too.
//
// # Goroutines
//
// A queue has none. It is dispatched by whoever changed it, and starts a short-lived one for each piece of I/O.
// A session starts one to finish a staged transaction, or to answer a request about scheduled messages. The broker has
// one each for the timers, delayed messages, expiry, holds, the duplicate check, advisories, blocked producers, memory and the store's lease.
package core
