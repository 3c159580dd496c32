package interop

import (
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestStompAsksAndAMQPAnswers(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{})
	asker := harness.ConnectStomp(t, b.STOMP)
	asker.Subscribe("/temp-queue/answers")
	asker.Send("/queue/prices", "tea?", "reply-to:/temp-queue/answers", "correlation-id:7", "currency:NOK")

	service := harness.ConnectAMQP(t, b.AMQP, nil)
	request := service.Receive(service.Receiver("prices", nil))
	if request.Value != "tea?" || request.ApplicationProperties["currency"] != "NOK" || request.Properties.ReplyTo == nil {
		t.Fatalf("the request arrived as %+v with %+v", request, request.Properties)
	}
	harness.Must(t, service.Sender("").Send(harness.Context(t), &amqp.Message{
		Properties:            &amqp.MessageProperties{To: request.Properties.ReplyTo, CorrelationID: request.Properties.CorrelationID},
		ApplicationProperties: map[string]any{"stock": int32(12)},
		Value:                 "30",
	}, nil))

	answer := asker.Receive()
	if h := answer.Headers; answer.Body != "30" || h["correlation-id"] != "7" || h["stock"] != "12" || h["destination"] != "/temp-queue/answers" {
		t.Errorf("the answer arrived as %+v", answer)
	}
}

func TestAMQPAsksAndStompAnswers(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{})
	asker := harness.ConnectAMQP(t, b.AMQP, nil)
	answers := asker.Receiver("", &amqp.ReceiverOptions{DynamicAddress: true})
	const body = "t\x00a?"
	id := amqp.UUID{1, 2, 3}
	harness.Must(t, asker.Sender("prices").Send(harness.Context(t), &amqp.Message{
		Properties: &amqp.MessageProperties{ReplyTo: new(answers.Address()), CorrelationID: id},
		Data:       [][]byte{[]byte(body)},
	}, nil))

	service := harness.ConnectStomp(t, b.STOMP)
	service.Subscribe("/queue/prices")
	request := service.Receive()
	if request.Body != body {
		t.Fatalf("the request arrived as %+v", request)
	}
	service.Send(request.Headers["reply-to"], "30", "correlation-id:"+request.Headers["correlation-id"])

	if answer := asker.Receive(answers); answer.Value != "30" || answer.Properties.CorrelationID != id {
		t.Errorf("the answer arrived as %+v with %+v", answer, answer.Properties)
	}
}

func TestSelectorsSeeTheSameMessagesThroughBothProtocols(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{})
	const selector = "size > 9 AND JMSType = 'order'"
	overStomp, overAMQP := harness.ConnectStomp(t, b.STOMP), harness.ConnectAMQP(t, b.AMQP, nil)
	overStomp.Subscribe("/topic/sales", "selector:"+selector)
	receiver := overAMQP.Receiver("topic://sales", &amqp.ReceiverOptions{Credit: 10, Filters: []amqp.LinkFilter{amqp.NewSelectorFilter(selector)}})

	overStomp.Send("/topic/sales", "small", "type:order", "size:9")
	overStomp.Send("/topic/sales", "large as text", "type:order", "size:10")
	sender := overAMQP.Sender("topic://sales")
	for _, sale := range []struct {
		body string
		size int16
	}{{"small", 9}, {"large as a number", 10}} {
		harness.Must(t, sender.Send(harness.Context(t), &amqp.Message{
			Properties:            &amqp.MessageProperties{Subject: new("order")},
			ApplicationProperties: map[string]any{"size": sale.size},
			Value:                 sale.body,
		}, nil))
	}
	overStomp.Expect("large as text", "large as a number")
	overAMQP.Expect(receiver, "large as text", "large as a number")
}
