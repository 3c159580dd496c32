//go:build interop

// Command goamqp drives go-amqp. clients_test.go describes the command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/coder/websocket"
)

func main() {
	broker, err := url.Parse(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	verb, queue, bodies := os.Args[2], os.Args[3], os.Args[4:]
	// go-amqp leaves reconnecting to its caller.
	for {
		err := run(context.Background(), broker, verb, queue, bodies)
		if err == nil {
			return
		}
		if _, refused := errors.AsType[*amqp.Error](err); refused || verb == "send" {
			log.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func run(ctx context.Context, broker *url.URL, verb, queue string, bodies []string) error {
	conn, err := dial(ctx, broker)
	if err != nil {
		return err
	}
	session, err := conn.NewSession(ctx, nil)
	if err == nil && verb == "send" {
		err = send(ctx, session, queue, bodies)
	} else if err == nil {
		err = receive(ctx, session, queue)
	}
	if err == nil {
		err = session.Close(ctx)
	}
	_ = conn.Close() // the session's end has said whether all went well
	return err
}

// dial trusts the authority in SSL_CERT_FILE.
func dial(ctx context.Context, broker *url.URL) (*amqp.Conn, error) {
	password, _ := broker.User.Password()
	options := &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(broker.User.Username(), password)}
	switch broker.Scheme {
	case "tcp":
		return amqp.Dial(ctx, "amqp://"+broker.Host, options)
	case "tls":
		return amqp.Dial(ctx, "amqps://"+broker.Host, options)
	}
	socket, _, err := websocket.Dial(ctx, broker.Scheme+"://"+broker.Host, &websocket.DialOptions{Subprotocols: []string{"amqp"}})
	if err != nil {
		return nil, err
	}
	return amqp.NewConn(ctx, websocket.NetConn(ctx, socket, websocket.MessageBinary), options)
}

func send(ctx context.Context, session *amqp.Session, queue string, bodies []string) error {
	sender, err := session.NewSender(ctx, queue, nil)
	for i := 0; err == nil && i < len(bodies); i++ {
		err = sender.Send(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{[]byte(bodies[i])}}, nil)
	}
	return err
}

func receive(ctx context.Context, session *amqp.Session, queue string) error {
	receiver, err := session.NewReceiver(ctx, queue, &amqp.ReceiverOptions{Credit: 10})
	if err != nil {
		return err
	}
	for {
		m, err := receiver.Receive(ctx, nil)
		if err != nil {
			return err
		}
		body, isText := m.Value.(string)
		if !isText {
			body = string(m.GetData())
		}
		if body != "keep" {
			if err := receiver.AcceptMessage(ctx, m); err != nil {
				return err
			}
		}
		if _, err := fmt.Fprintln(os.Stdout, "got", body); err != nil || body == "end" {
			return err
		}
	}
}
