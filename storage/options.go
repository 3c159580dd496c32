package storage

import (
	"fmt"

	"github.com/rs/zerolog"
)

// Options are what every store is opened with. A store's Open blocks as a
// standby until it has the store's lock or its context ends.
type Options struct {
	// Dir is the store's folder. It is made if it is missing, and may hold other
	// files too.
	Dir string
	// BrokerName tells a standby who holds the lock.
	BrokerName string
	// Log is silent if left zero.
	Log zerolog.Logger
	// Standby, unless nil, is called once if another process holds the lock. A
	// caller that does not want to wait cancels the context from it.
	Standby func(holder string)
}

// ActiveMQDataError refuses a folder that holds ActiveMQ's own data.
type ActiveMQDataError struct {
	// Path is the folder in which the data was found: the store's, or one in it.
	Path string
}

func (e *ActiveMQDataError) Error() string {
	return fmt.Sprintf("%s holds ActiveMQ's own data, which ferry does not open in place", e.Path)
}

// KindError refuses a folder that holds another kind of store.
type KindError struct {
	Dir, Found, Want string
}

func (e *KindError) Error() string {
	return fmt.Sprintf("%s holds a store of kind %s, not %s: choose another folder, or --store %s",
		e.Dir, e.Found, e.Want, e.Found)
}
