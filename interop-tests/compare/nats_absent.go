//go:build compare && linux && !nats

package compare

// The NATS client has a build tag of its own, so that make check neither fetches nor compiles it.
const natsAbsent = "measuring NATS needs the build tag nats, which make compare gives"

func (b installer) prepareNATS(site) { b.t.Fatal(natsAbsent) }

func newNATSCluster(b *broker) cluster {
	b.t.Fatal(natsAbsent)
	return nil
}
