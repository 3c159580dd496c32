//go:build interop

package interop

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/peers"
	"github.com/ferrymq/ferry/storage/storetest/database"
)

var importMessages = flag.Int("import-messages", 5000, "how many messages of 1 KiB TestImportOfABacklog has ActiveMQ store")

func wantImported(t *testing.T, status int, part string, args ...string) {
	t.Helper()
	wantRun(t, status, part, append([]string{"import"}, args...)...)
}

func activeMQOnDatabase(db *database.Database, locker string) peers.ActiveMQOptions {
	class := map[database.Product]string{database.PostgreSQL: "org.postgresql.ds.PGPoolingDataSource", database.MariaDB: "org.mariadb.jdbc.MariaDbDataSource"}
	return peers.ActiveMQOptions{
		Store: `<jdbcPersistenceAdapter dataSource="#db" dataDirectory="${data}" lockKeepAlivePeriod="1000">` + locker + `</jdbcPersistenceAdapter>`,
		Beans: fmt.Sprintf(`<bean id="db" class="%s"><property name="url" value="%s"/>
			<property name="user" value="%s"/><property name="password" value="%s"/></bean>`,
			class[db.Server.Product], db.JDBCURL(), db.User, db.Password),
	}
}

func TestImportDeliversWhatActiveMQWould(t *testing.T) {
	t.Parallel()
	t.Run("KahaDB", func(t *testing.T) {
		t.Parallel()
		source := peers.StartActiveMQ(t, peers.ActiveMQOptions{Store: smallLogs})
		compareAfterImport(t, source, "has locked", source.Data)
	})
	t.Run("PostgreSQL with the default locker", func(t *testing.T) {
		t.Parallel()
		db := database.Start(t, database.PostgreSQL).Create(t)
		source := peers.StartActiveMQ(t, activeMQOnDatabase(db, ""))
		compareAfterImport(t, source, "has locked ACTIVEMQ_LOCK", db.URL(), "--scheduler", source.Scheduler)
	})
	t.Run("MariaDB with the lease locker", func(t *testing.T) {
		t.Parallel()
		db := database.Start(t, database.MariaDB).Create(t)
		source := peers.StartActiveMQ(t, activeMQOnDatabase(db, `<locker><lease-database-locker lockAcquireSleepInterval="3000"/></locker>`))
		compareAfterImport(t, source, "ACTIVEMQ_LOCK", db.URL(), "--scheduler", source.Scheduler)
	})
}

// compareAfterImport fills ActiveMQ, kills it and imports its store. Then it
// starts both brokers, and drains them alike.
func compareAfterImport(t *testing.T, source *peers.ActiveMQ, refusal string, args ...string) {
	fillByStomp(t, source.STOMP)
	ferry := harness.New(t, harness.Options{})
	wantImported(t, 1, refusal, args[0], "--data", ferry.Data)

	producer := harness.ConnectStomp(t, source.STOMP)
	for i := range 3 {
		producer.Send("/queue/delayed", fmt.Sprint("delayed ", i), "persistent:true", fmt.Sprint("AMQ_SCHEDULED_DELAY:", 3000+600*i))
	}
	source.Kill()
	args = append(args, "--data", ferry.Data)
	harness.Eventually(t, "the killed broker's lock to go", func() bool {
		output, _ := harness.Run(t, append([]string{"import", "--dry-run"}, args...)...)
		return !strings.Contains(output, "stop ActiveMQ first")
	})
	wantImported(t, 0, "Imported", args...)
	wantImported(t, 0, "Imported 0 messages", args...)

	ferry.Start()
	source.Start()
	want, got := drainScenario(t, source.STOMP), drainScenario(t, ferry.STOMP)
	for name, messages := range want {
		if len(messages) == 0 {
			t.Errorf("ActiveMQ has nothing for %s, so the comparison shows nothing", name)
		}
		if !slices.Equal(got[name], messages) {
			t.Errorf("%s:\nferry delivers\n%s\nActiveMQ delivers\n%s", name, strings.Join(got[name], "\n"), strings.Join(messages, "\n"))
		}
	}
}

const newsMessages = 30

// durables are subscriptions, by name, with their headers.
var durables = map[string][]string{
	"all":      {"destination:/topic/news.eu"},
	"selected": {"destination:/topic/news.eu", "selector:n > 20"},
	"wildcard": {"destination:/topic/news.*"},
}

func attachDurable(t *testing.T, addr, name string) *harness.Stomp {
	client := harness.ConnectStomp(t, addr, "client-id:"+name)
	client.Call("SUBSCRIBE", append([]string{"id:1", "ack:client-individual", "activemq.subscriptionName:" + name}, durables[name]...)...)
	return client
}

func fillByStomp(t *testing.T, addr string) {
	for name := range durables {
		attachDurable(t, addr, name).Call("DISCONNECT")
	}
	producer := harness.ConnectStomp(t, addr)
	for n := range 100 {
		body := fmt.Sprintf("%d é %s", n, strings.Repeat("-", 1500))
		headers := []string{"persistent:true", fmt.Sprint("n:", n), fmt.Sprint("priority:", n%10)}
		if n%2 == 0 {
			headers = append(headers, fmt.Sprint("content-length:", len(body)), "content-type:text/plain", "correlation-id:c", "type:t",
				"reply-to:/queue/answers", fmt.Sprint("expires:", time.Now().Add(time.Hour).UnixMilli()))
		}
		producer.Send("/queue/orders", body, headers...)
		if n < newsMessages {
			producer.Send([]string{"/topic/news.eu", "/topic/news.eu", "/topic/news.us"}[n%3], body, headers...)
		}
	}

	subscriber := attachDurable(t, addr, "all")
	for range 5 {
		subscriber.Ack(subscriber.Receive())
	}
	consumer := harness.ConnectStomp(t, addr)
	consumer.Subscribe("/queue/orders", "ack:client-individual")
	var orders []harness.Frame
	for range 100 {
		orders = append(orders, consumer.Receive())
	}
	for n := 99; n > 10; n -= 3 {
		consumer.Ack(orders[n])
	}
	consumer.Call("NACK", "id:"+orders[0].Headers["ack"])
	for n, end := range []string{"COMMIT", "ABORT", ""} {
		transaction := fmt.Sprint("transaction:", n)
		consumer.Call("BEGIN", transaction)
		consumer.Call("ACK", "id:"+orders[n+1].Headers["ack"], transaction)
		consumer.Send("/queue/transacted", "ended by "+end, "persistent:true", transaction)
		producer.Send("/queue/transacted", "before "+end, "persistent:true")
		if end != "" {
			consumer.Call(end, transaction)
		}
	}
}

// drainScenario returns what each queue and subscription delivers.
func drainScenario(t *testing.T, addr string) map[string][]string {
	all := map[string][]string{}
	producer := harness.ConnectStomp(t, addr)
	for _, queue := range []string{"/queue/delayed", "/queue/orders", "/queue/transacted", "/queue/ActiveMQ.DLQ"} {
		client := harness.ConnectStomp(t, addr)
		client.Subscribe(queue)
		for queue == "/queue/delayed" && len(all[queue]) < 3 {
			all[queue] = append(all[queue], describeDelivery(client.Receive()))
		}
		producer.Send(queue, "end", "persistent:true")
		all[queue] = append(all[queue], receiveUntilEnd(client)...)
	}
	producer.Send("/topic/news.eu", "end", "persistent:true", "n:99")
	for name := range durables {
		client := attachDurable(t, addr, name)
		if name != "wildcard" {
			all[name] = receiveUntilEnd(client)
			continue
		}
		for range newsMessages + 1 { // ActiveMQ keeps no order between a subscription's topics
			if m := client.Receive(); m.Body != "end" {
				topic := name + " " + m.Headers["destination"]
				all[topic] = append(all[topic], describeDelivery(m))
			}
		}
	}
	return all
}

func receiveUntilEnd(client *harness.Stomp) (messages []string) {
	for m := client.Receive(); m.Body != "end"; m = client.Receive() {
		messages = append(messages, describeDelivery(m))
	}
	return messages
}

// describeDelivery leaves out what belongs to one delivery, and what ferry adds to a dead letter.
func describeDelivery(m harness.Frame) string {
	for _, name := range []string{"ack", "subscription", "dlqTime", "dlqAttempts"} {
		delete(m.Headers, name)
	}
	text := fmt.Sprintf("%.24q (%d bytes)", m.Body, len(m.Body))
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		text += " " + name + "=" + m.Headers[name]
	}
	return text
}

func TestImportOfABacklog(t *testing.T) {
	t.Parallel()
	source := peers.StartActiveMQ(t, peers.ActiveMQOptions{Store: `<kahaDB directory="${data}/kahadb" journalDiskSyncStrategy="never"/>`})
	sendNumbered(t, harness.ConnectStomp(t, source.STOMP), "/queue/backlog", 0, *importMessages, 1024)
	source.Signal(syscall.SIGTERM)
	source.Wait()

	ferry, began := harness.New(t, harness.Options{}), time.Now()
	cmd := harness.Command(harness.Binary(t), "import", source.Data, "--data", ferry.Data)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Logf("the import took %s, %s of it on a processor, and %d MiB:\n%s",
		time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10, output)

	ferry.Start()
	consumer := harness.ConnectStomp(t, ferry.STOMP)
	consumer.Subscribe("/queue/backlog")
	for n := range *importMessages {
		if got := numberOf(t, consumer.Receive()); got != n {
			t.Fatalf("message %d came in place of %d", got, n)
		}
	}
}
