package interop

import (
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestConfirmedMessagesSurviveKill(t *testing.T) {
	for _, store := range durableStores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			sendKillAndDrain(t, harness.Start(t, harness.Options{Args: []string{"--store", store}}))
		})
	}
}

// sendKillAndDrain is a broker's main job.
func sendKillAndDrain(t *testing.T, b *harness.Broker) {
	t.Helper()
	orders := harness.Numbered(strings.Repeat("order ", 100), 2000)
	harness.ConnectAMQP(t, b.AMQP, nil).Send("orders", orders...)
	b.Crash()

	overStomp := harness.ConnectStomp(t, b.STOMP)
	overStomp.Subscribe("/queue/orders", "ack:client")
	overStomp.Expect(orders[:999]...)
	overStomp.Ack(overStomp.Receive())
	b.Crash()

	overAMQP := harness.ConnectAMQP(t, b.AMQP, nil)
	receiver := overAMQP.Receiver("orders", nil)
	overAMQP.Expect(receiver, orders[1000:]...)
	harness.Must(t, receiver.Close(harness.Context(t)))
	b.Stop()

	b.Start()
	expectQueueHolds(t, harness.ConnectStomp(t, b.STOMP), "/queue/orders")
}

func TestKillDuringSendsLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{})
	sender, ctx := harness.ConnectAMQP(t, b.AMQP, nil).Sender("orders"), harness.Context(t)
	orders := harness.Numbered("", 100_000)
	receipts := make(chan amqp.SendReceipt, 500)
	go func() {
		defer close(receipts)
		for _, body := range orders {
			receipt, err := sender.SendWithReceipt(ctx, harness.Durable(body), nil)
			if err != nil {
				return
			}
			receipts <- receipt
		}
	}()
	const killAt = 3000
	waited, confirmed := 0, 0
	for receipt := range receipts {
		state, _ := receipt.Wait(ctx) // fails once the broker is dead
		waited++
		if _, accepted := state.(*amqp.StateAccepted); accepted {
			confirmed = waited
		}
		if waited == killAt {
			b.Kill()
		}
	}
	if confirmed < killAt {
		t.Fatalf("only %d sends were confirmed", confirmed)
	}

	b.Start()
	client := harness.ConnectStomp(t, b.STOMP)
	client.Send("/queue/orders", "end")
	client.Subscribe("/queue/orders")
	client.Expect(orders[:confirmed]...)
	// Sends that were not confirmed may have been kept, but without a gap.
	for _, want := range orders[confirmed:] {
		if got := client.Receive().Body; got == "end" {
			break
		} else if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
