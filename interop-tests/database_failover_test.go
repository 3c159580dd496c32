//go:build interop

package interop

import (
	"flag"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/storage/storetest/database"
)

var takeovers = flag.Int("takeovers", 2, "how many takeovers of each kind to make on each database")

func onEachDatabase(t *testing.T, test func(*testing.T, *database.Database)) {
	t.Parallel()
	for _, product := range []database.Product{database.PostgreSQL, database.MariaDB} {
		t.Run(string(product), func(t *testing.T) {
			t.Parallel()
			test(t, database.Start(t, product).Create(t))
		})
	}
}

func sqlStore(kind, url string) harness.Options {
	return harness.Options{Args: []string{"--store", kind}, Env: []string{"FERRY_DSN=" + url}}
}

// launchStandby starts a broker and waits until it says that it is a standby.
func launchStandby(t *testing.T, b *harness.Broker) {
	t.Helper()
	b.Launch()
	harness.Eventually(t, "the broker to stand by", func() bool {
		status, reason := b.Get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(strings.ToLower(reason), "standby")
	})
	if harness.Listening(b.STOMP) {
		t.Error("a standby accepts clients")
	}
}

// awaitTakeover returns how long the standby took to serve.
func awaitTakeover(standby *harness.Broker) time.Duration {
	start := time.Now()
	standby.WaitReady()
	return time.Since(start)
}

func requireDeposed(t *testing.T, old *harness.Broker) {
	t.Helper()
	if status := old.Wait(); status == 0 || !strings.Contains(old.Log(), "taken over") {
		t.Fatalf("the old master exited with status %d", status)
	}
}

func TestTakeoversUnderLoad(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *database.Database) {
		options := sqlStore("jdbc", db.URL())
		master, standby, a := harness.Start(t, options), harness.New(t, options), &audit{t: t}
		a.load(master)
		var slowest time.Duration
		for round := range 2 * *takeovers {
			launchStandby(t, standby)
			a.awaitProgress()
			frozen := round%2 == 1
			if frozen {
				master.Freeze()
			} else {
				master.Kill()
			}
			slowest = max(slowest, awaitTakeover(standby))
			a.load(standby)
			if a.awaitProgress(); frozen {
				master.Thaw()
				requireDeposed(t, master)
			}
			master, standby = standby, master
		}
		a.finish(master)
		t.Logf("the slowest of %d takeovers took %v", 2**takeovers, slowest)
	})
}

func TestAWokenMasterNeitherConfirmsNorDelivers(t *testing.T) {
	t.Parallel()
	options := sqlStore("jdbc", database.Start(t, database.PostgreSQL).Create(t).URL())
	old, standby := harness.Start(t, options), harness.New(t, options)
	producer, consumer := harness.ConnectStomp(t, old.STOMP), harness.ConnectStomp(t, old.STOMP)
	producer.Send("/queue/q", "first", "persistent:true")
	producer.Send("/queue/q", "second", "persistent:true")
	consumer.Subscribe("/queue/q", "ack:client-individual", "activemq.prefetchSize:1")
	first := consumer.Receive()
	launchStandby(t, standby)

	old.Freeze()
	standby.WaitReady()
	producer.Write("SEND", "too late", "destination:/queue/q", "persistent:true", "receipt:send")
	consumer.Write("ACK", "", "id:"+first.Headers["ack"], "receipt:ack")
	old.Thaw()
	for _, c := range []*harness.Stomp{producer, consumer} {
		if frame, err := c.Next(harness.Patience); err == nil && frame.Command != "ERROR" {
			t.Errorf("the old master sent %+v", frame)
		}
	}
	requireDeposed(t, old)

	c := harness.ConnectStomp(t, standby.STOMP)
	c.Send("/queue/q", "third", "persistent:true")
	c.Subscribe("/queue/q")
	c.Expect("first", "second", "third")
}

func TestTakeoverOnASharedFolder(t *testing.T) {
	t.Parallel()
	for _, kind := range durableStores {
		t.Run(kind, func(t *testing.T) {
			options := harness.Options{Args: []string{"--store", kind}, Data: t.TempDir()}
			master, standby, a := harness.Start(t, options), harness.New(t, options), &audit{t: t}
			a.load(master)
			var slowest time.Duration
			for range *takeovers {
				launchStandby(t, standby)
				a.awaitProgress()
				master.Kill()
				slowest = max(slowest, awaitTakeover(standby))
				a.load(standby)
				master, standby = standby, master
			}
			a.finish(master)
			t.Logf("the slowest of %d takeovers took %v", *takeovers, slowest)
		})
	}
}

func awaitOutage(t *testing.T, b *harness.Broker, db *database.Database) {
	t.Helper()
	harness.Eventually(t, "/readyz to name the database", func() bool {
		status, reason := b.Get("/readyz")
		if strings.Contains(reason+b.Log(), db.Password) {
			t.Fatal("the password is in /readyz or the log")
		}
		return status == http.StatusServiceUnavailable && strings.Contains(reason, db.Server.Addr)
	})
}

// The clients keep their connections throughout.
func TestDatabaseRestartUnderLoad(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *database.Database) {
		options := sqlStore("jdbc", db.URL())
		options.Config = "store: {lease: 1s}"
		b, a := harness.Start(t, options), &audit{t: t}
		a.load(b)
		for _, end := range []func(testing.TB){db.Server.Stop, db.Server.Kill} {
			a.awaitProgress()
			end(t)
			awaitOutage(t, b, db)
			time.Sleep(time.Second) // the lease must run out, and be taken up again
			db.Server.Start(t)
			b.WaitReady()
		}
		a.awaitProgress()
		a.finish(b)
	})
}

func TestPromotionOfASynchronousReplica(t *testing.T) {
	t.Parallel()
	db := database.Start(t, database.PostgreSQL).Create(t)
	replica := db.Server.Replica(t)
	// The replica comes first, and must be passed over while it is read-only.
	b, a := harness.Start(t, sqlStore("jdbc", db.URL(replica.Addr, db.Server.Addr))), &audit{t: t}
	a.load(b)
	a.awaitProgress()
	db.Server.Kill(t)
	awaitOutage(t, b, db)
	replica.Promote(t)
	b.WaitReady()
	a.awaitProgress()
	a.finish(b)
}

func TestStoppingDuringAnOutage(t *testing.T) {
	t.Parallel()
	db := database.Start(t, database.PostgreSQL).Create(t)
	b, a := harness.Start(t, sqlStore("jdbc", db.URL())), &audit{t: t}
	a.load(b)
	a.awaitProgress()
	db.Server.Kill(t)
	awaitOutage(t, b, db)
	stopDuringOutage(t, b)
	db.Server.Start(t)
	b.Start()
	a.finish(b)
}
