//go:build linux

// Bare shows about what the machine allows a broker under a given client. It makes only the system calls
// that any broker must, and copies each message from its producer's socket to its consumers'. A persistent
// message is first synced to a file that nothing reads.
//
// It is no broker: it keeps nothing, ignores acknowledgements and credit, and understands only the
// frames that the comparison's own loads send. Others may be ignored, or crash it.
//
//	bare STOMP_ADDRESS AMQP_ADDRESS FILE
package main

import (
	"log"
	"net"
	"os"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: bare STOMP_ADDRESS AMQP_ADDRESS FILE")
	}
	r, err := newRelay(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	failed := make(chan error)
	for address, speak := range map[string]func(*client) protocol{os.Args[1]: speakSTOMP, os.Args[2]: speakAMQP} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			log.Fatal(err)
		}
		go func() { failed <- r.accept(listener, speak) }()
	}
	log.Fatal(<-failed)
}
